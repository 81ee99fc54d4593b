"""What the `codemode` commands share."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from tenants.models import Tenant
from tenants.validation import suggestion


class PlatformCommand(BaseCommand):
    """Works on an up-to-date database, so that any command can be the first."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with setup_lock():
                _migrate()
            return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError("\n".join(error.messages)) from None
        except DatabaseError as error:
            raise CommandError(f"The database failed: {error}") from None


@contextmanager
def setup_lock() -> Iterator[None]:
    """Keeps processes that start together from setting up the same database at once."""
    with (settings.CODEMODE_DATA_DIR / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _migrate() -> None:
    migrations = MigrationExecutor(connection)
    if migrations.migration_plan(migrations.loader.graph.leaf_nodes()):
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def wait_for_servers() -> None:
    """So that running servers have seen a change by the time that the command returns."""
    from tenants.registry import POLL_INTERVAL_S  # slow to import, and `key` has no use for it

    time.sleep(POLL_INTERVAL_S * 1.5)


def find_tenant(slug: str) -> Tenant:
    if tenant := Tenant.objects.filter(slug=slug).first():
        return tenant
    raise CommandError(f"There is no tenant {slug}. {suggestion(slug, Tenant.objects.values_list('slug', flat=True))}")
