from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import connection

from codemode_platform.management.base import PlatformCommand


class Command(PlatformCommand):
    help = "Copy the SQLite database to a new file. Servers can go on running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def prepare(self) -> None:
        """Nothing is migrated, so that a new version can back up the data of the old one."""

    def handle(self, *args: Any, **options: Any) -> None:
        if connection.vendor != "sqlite":
            raise CommandError("This is for SQLite. Back up PostgreSQL with pg_dump.")
        if not Path(database := connection.settings_dict["NAME"]).exists():
            raise CommandError(f"There is no database at {database}.")
        file = options["file"].resolve()
        try:
            file.touch(0o600, exist_ok=False)
        except OSError as error:
            raise CommandError(f"Cannot make {file}: {error.strerror}.") from None
        try:
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(file)])
        except BaseException:
            file.unlink()  # half a backup must not pass for one
            raise
        self.stdout.write(f"Saved {file}. It does not hold the secret key, which a restore needs too.")
