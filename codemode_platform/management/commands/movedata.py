from itertools import islice
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, CommandParser
from django.core.management.color import no_style
from django.db import connection, connections, transaction
from django.db.models import Model

from codemode_platform import environment
from codemode_platform.management.base import (
    PlatformCommand,
    migrate,
    require_no_servers,
    require_secret_key,
    setup_lock,
)
from tenants.database import without_timeouts
from tenants.models import Guardrails, OperatorKey, Tenant

SOURCE = "sqlite"
BATCH = 100


class Command(PlatformCommand):
    help = "Copy a SQLite database into the empty PostgreSQL database at DATABASE_URL, all or nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        default = settings.CODEMODE_DATA_DIR / environment.SQLITE_FILE
        parser.add_argument("file", nargs="?", type=Path, default=default, help="(default: the data folder's)")

    def prepare(self) -> None:
        if connection.vendor != "postgresql":
            raise CommandError("Set DATABASE_URL to the PostgreSQL database to move to.")
        migrate()

    def handle(self, *args: Any, **options: Any) -> None:
        if not options["file"].is_file():
            raise CommandError(f"There is no database at {options['file']}.")
        source = {"default": environment.sqlite_database(options["file"])}
        connections.settings[SOURCE] = connections.configure_settings(source)["default"]
        require_no_servers(SOURCE)  # before its tables change under one
        migrate(SOURCE)
        models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
        with setup_lock(), without_timeouts(), transaction.atomic(SOURCE), transaction.atomic():
            require_no_servers(SOURCE)
            if any(model._base_manager.exists() for model in (User, Tenant, OperatorKey, Guardrails)):
                raise CommandError("The PostgreSQL database is in use already. Give a new, empty one.")
            tables = [model._meta.db_table for model in models]
            connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables))  # what migrating put there
            count = sum(map(_copy, models))
            _copy_sequences(models)
            require_secret_key()
        self.stdout.write(f"Copied {count:,} rows. Serve with this DATABASE_URL from now on.")


def _copy(model: type[Model]) -> int:
    """By plain SQL, since saving a model would give it new timestamps and revisions."""
    fields, quote, target = model._meta.local_concrete_fields, connection.ops.quote_name, connections["default"]
    columns, places = ", ".join(quote(str(field.column)) for field in fields), ", ".join(["%s"] * len(fields))
    insert = f"INSERT INTO {quote(model._meta.db_table)} ({columns}) VALUES ({places})"
    stored = model._base_manager.using(SOURCE).order_by().values_list(*(field.attname for field in fields))
    rows = (
        [field.get_db_prep_save(value, target) for field, value in zip(fields, row, strict=True)]
        for row in stored.iterator(BATCH)
    )
    count = 0
    with target.cursor() as cursor:
        while batch := list(islice(rows, BATCH)):
            cursor.executemany(insert, batch)
            count += len(batch)
    return count


def _copy_sequences(models: list[type[Model]]) -> None:
    """The highest id left is not enough: history names deleted keys and tenants, whose ids must not be given again."""
    with connections[SOURCE].cursor() as source, connection.cursor() as target:
        last_ids = dict(source.execute("SELECT name, seq FROM sqlite_sequence").fetchall())
        for options in (model._meta for model in models):
            if last_id := last_ids.get(options.db_table):
                target.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [options.db_table, options.pk.column, last_id]
                )
