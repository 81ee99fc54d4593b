from collections.abc import Iterator
from typing import Any

from django.core.management import BaseCommand, CommandError

from codemode_platform.management.base import PlatformCommand
from codemode_platform.monitoring import checks
from codemode_platform.monitoring.checks import Finding
from codemode_platform.monitoring.logs import on_one_line


class Command(BaseCommand):  # not a PlatformCommand, which would migrate first
    help = "Check the jail, the database, Redis, the search model and every source. Exits with 1 if any fails."
    requires_system_checks: list[str] = []
    suppressed_base_arguments = PlatformCommand.suppressed_base_arguments

    def handle(self, *args: Any, **options: Any) -> None:
        failures = 0
        for finding in _findings():
            failures += finding.verdict == "FAIL"
            self.stdout.write(on_one_line(f"{finding.verdict:6}{finding.subject}: {finding.text}"))
            if finding.cure:
                self.stdout.write(f"{'':6}{finding.cure}")
            self.stdout.flush()
        if failures:
            raise CommandError(f"{failures} of the checks failed.")


def _findings() -> Iterator[Finding]:
    yield from checks.check_engines()
    yield checks.check_disk()
    yield (database := checks.check_database())
    yield checks.check_redis()
    yield checks.check_search_model()
    if database.verdict == "ok":
        yield from checks.check_sources()
    else:
        yield Finding("warn", "Sources", "They were not checked, as their settings are in the database.")
