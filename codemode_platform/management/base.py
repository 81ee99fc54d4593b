"""What the `codemode` commands share."""

import fcntl
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection, connections
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Now

from sandbox.models import Process
from tenants.database import without_timeouts
from tenants.models import KeyCheck, Tenant
from tenants.secret_key import adopt_key, key_matches
from tenants.validation import some_of, suggestion

logger = logging.getLogger(__name__)

QUIET_WAIT_S = 3  # for the setup lock: by then, processes that start together have had their turns
MAX_WAIT_S = 600


class PlatformCommand(BaseCommand):
    """Works on an up-to-date database, so that any command can be the first."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            with setup_lock():
                self.prepare()
            return super().execute(*args, **options)
        except ValidationError as error:
            raise CommandError("\n".join(error.messages)) from None
        except DatabaseError as error:
            raise CommandError(f"The database failed: {error}") from None

    def prepare(self) -> None:
        migrate()
        require_secret_key()


@contextmanager
def setup_lock() -> Iterator[None]:
    """Keeps processes that start together from setting up the same database at once."""
    if connection.vendor == "sqlite":
        with (settings.CODEMODE_DATA_DIR / "setup.lock").open("w") as lock:
            _wait_for_lock(lambda: _try_to_lock(lock))
            yield
        return
    from tenants.postgres.base import SETUP_LOCK  # slow to import

    with connection.cursor() as cursor:  # keeps this thread on the connection that has the lock
        _wait_for_lock(lambda: cursor.execute("SELECT pg_try_advisory_lock(%s, 0)", [SETUP_LOCK]).fetchone()[0])
        try:
            yield
        finally:
            with suppress(DatabaseError):  # then the lock has gone with the connection
                cursor.execute("SELECT pg_advisory_unlock(%s, 0)", [SETUP_LOCK])


def _try_to_lock(file: IO[str]) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _wait_for_lock(try_to_lock: Callable[[], bool]) -> None:
    """Asking again and again outlasts a statement's timeout, and still notices a database server that has frozen."""
    holder = "another process that is setting up the database. If it has frozen, end it"
    began, has_warned = time.monotonic(), False
    while not try_to_lock():
        waited_s = time.monotonic() - began
        if waited_s >= QUIET_WAIT_S and not has_warned:
            logger.warning("Waiting for %s", holder)
            has_warned = True
        if waited_s >= MAX_WAIT_S:
            raise CommandError(f"Gave up after {MAX_WAIT_S} s of waiting for {holder}.")
        time.sleep(0.1)


def count_pending_migrations(database: str = "default") -> int:
    migrations = MigrationExecutor(connections[database])
    return len(migrations.migration_plan(migrations.loader.graph.leaf_nodes()))


def migrate(database: str = "default") -> None:
    if count_pending_migrations(database):
        with without_timeouts():
            call_command("migrate", database=database, interactive=False, verbosity=0, skip_checks=True)


def require_secret_key() -> None:
    if not key_matches():
        origin = (
            "CODEMODE_SECRET_KEY"
            if os.environ.get("CODEMODE_SECRET_KEY")
            else settings.CODEMODE_DATA_DIR / "secret_key"
        )
        raise CommandError(
            f"The secret key in {origin} is not the one that this database is encrypted under. "
            "Set CODEMODE_SECRET_KEY to that one: it is in the file secret_key of the first data folder, unless you "
            "chose it. If it is lost for good, run `codemode rekey --lost`, and give sources their credentials again."
        )
    if not KeyCheck.objects.exists():
        adopt_key()


def require_no_servers(database: str = "default") -> None:
    from sandbox.audit.recovery import DEAD_AFTER  # slow to import

    if running := Process.objects.using(database).filter(seen_at__gte=Now() - DEAD_AFTER):
        raise CommandError(
            f"Stop every server first. Still running: {some_of([str(process) for process in running])}. "
            f"One that was killed counts for {DEAD_AFTER.seconds} s more."
        )


def wait_for_servers() -> None:
    """So that running servers have seen a change by the time that the command returns."""
    from tenants.registry import POLL_INTERVAL_S  # slow to import, and `key` has no use for it

    time.sleep(POLL_INTERVAL_S * 1.5)


def find_tenant(slug: str) -> Tenant:
    if tenant := Tenant.objects.filter(slug=slug).first():
        return tenant
    raise CommandError(f"There is no tenant {slug}. {suggestion(slug, Tenant.objects.values_list('slug', flat=True))}")
