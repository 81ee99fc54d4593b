import asyncio
import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from codemode_platform.management.base import PlatformCommand, find_tenant
from sandbox.executor import Executor
from sandbox.outcome import Outcome
from sandbox.worker.protocol import MAX_PAYLOAD_BYTES
from tenants.callers import Caller
from tenants.models import Policy
from tenants.scoping import tenant_scope
from tenants.services.policies import find_policy


class Command(PlatformCommand):
    help = "Run one script as a tenant, audited. Prints its result; console output and errors go to stderr."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("tenant")
        work = parser.add_mutually_exclusive_group(required=True)
        work.add_argument("script", nargs="?", help="a file, or - for standard input")
        work.add_argument("--resume", metavar="EXECUTION", help="go on with a script that paused for an approval")
        parser.add_argument("--policy", default=Policy.DEFAULT_NAME, help="(default: %(default)s)")

    def handle(self, *args: Any, **options: Any) -> None:
        tenant = find_tenant(options["tenant"])
        with tenant_scope(tenant.pk):
            policy = find_policy(options["policy"])
        caller = Caller.at_command_line(tenant.pk, tenant.slug, policy.name)
        outcome = asyncio.run(_run(caller, options["script"] and _read(options["script"]), options["resume"]))
        first, *notes = outcome.texts()
        (self.stderr if outcome.failed else self.stdout).write(first)
        for note in notes:
            self.stderr.write(note, style_func=str)
        if outcome.failed:
            sys.exit(1)


def _read(name: str) -> str:
    try:
        return (sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise CommandError(f"Cannot read {name}: {error.strerror}. Give a file, or - for standard input.") from None
    except UnicodeDecodeError:
        raise CommandError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


async def _run(caller: Caller, script: str, resume: str | None) -> Outcome:
    async with Executor.open() as executor:
        if resume is not None:
            return await executor.resume(caller, resume)
        return await executor.run_script(caller, script, reply_chars=MAX_PAYLOAD_BYTES)
