import os
from typing import Any

from django.core.management import CommandError, CommandParser

from codemode_platform.management.base import PlatformCommand, migrate, require_no_servers, setup_lock
from tenants.secret_key import adopt_key, key_matches, rotate_from


class Command(PlatformCommand):
    help = "Move the database from the key in CODEMODE_OLD_SECRET_KEY to the current secret key, all or nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--lost", action="store_true", help="go on without the old key: what it encrypted stays unreadable"
        )

    def prepare(self) -> None:
        migrate()

    def handle(self, *args: Any, **options: Any) -> None:
        old_key = os.environ.get("CODEMODE_OLD_SECRET_KEY")
        if bool(old_key) == options["lost"]:
            raise CommandError("Either set CODEMODE_OLD_SECRET_KEY, or pass --lost if that key is lost for good.")
        with setup_lock():
            if not old_key and key_matches():
                self.stdout.write("The database is under the current secret key already. Nothing was changed.")
                return
            require_no_servers()
            if not old_key:
                adopt_key()
                self.stdout.write("Give sources their credentials and accounts again, and tenants their webhooks.")
            elif unreadable := rotate_from(old_key):
                self.stdout.write(f"Left as they were, because neither key can read them: {unreadable} values.")
        self.stdout.write("The database is now under the current secret key.")
