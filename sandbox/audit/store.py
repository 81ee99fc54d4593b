"""Puts audit rows into the database. The ORM's bulk_create would cost several times more than the database does."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any

from django.db import Error as DatabaseFailure
from django.db import connections

from sandbox.audit.rows import CallRow, ExecutionRow, Row
from sandbox.models import Call, Execution
from tenants.database import concurrent_transaction

CHECKPOINT_PAGES = 8000  # each checkpoint waits for the disk twice, and copies the same few pages of each index
ROWS_PER_STATEMENT = 32  # the parameters stay within what every database takes

Values = dict[type[Row], list[tuple[Any, ...]]]

TABLES: dict[type[Row], str] = {ExecutionRow: Execution._meta.db_table, CallRow: Call._meta.db_table}
_FIXED_COLUMNS = {"id", "started_at", "tenant_id", "caller", "execution_id", "seq", "tool"}
_EPOCH = datetime(1970, 1, 1)
_STARTED_AT = Row.__struct_fields__.index("started_at")


class RowStore:
    """For one thread, whose connection it keeps."""

    def __init__(self) -> None:
        self._database = connections["default"]
        self._is_syncing: bool | None = None  # the SQLite connection's setting

    def commit(self, values: Values, sync: bool) -> None:
        try:
            if self._database.vendor == "sqlite":
                self._commit_to_sqlite(values, sync)
            else:  # where every commit is synchronous
                with self._database.cursor() as cursor, concurrent_transaction():
                    _upsert(values, cursor.execute, "%s")
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        self._is_syncing = None
        with suppress(DatabaseFailure):
            self._database.close()

    def _commit_to_sqlite(self, values: Values, sync: bool) -> None:
        """Past Django, whose transactions and rewriting of marks take longer than a small commit."""
        if sync != self._is_syncing:
            with self._database.cursor() as cursor:
                cursor.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                if self._is_syncing is None:
                    cursor.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
                    cursor.execute("PRAGMA temp_store = MEMORY")  # or a statement of many rows keeps a file to undo it
            self._is_syncing = sync
        execute = self._database.connection.execute
        execute("BEGIN IMMEDIATE")
        _upsert(values, execute, "?")
        execute("COMMIT")


def _upsert(values: Values, execute: Callable[[str, list[Any]], object], mark: str) -> None:
    for kind, rows in values.items():
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            part = rows[start : start + ROWS_PER_STATEMENT]
            execute(_statement(kind, len(part), mark), _parameters(part))


@lru_cache
def _statement(kind: type[Row], count: int, mark: str) -> str:
    """SQLite and PostgreSQL both take this."""
    columns = kind.__struct_fields__
    row = f"({', '.join([mark] * len(columns))})"
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in _FIXED_COLUMNS)
    return (
        f"INSERT INTO {TABLES[kind]} ({', '.join(columns)}) VALUES {', '.join([row] * count)} "
        f"ON CONFLICT (id) DO UPDATE SET {updates}"
    )


def _parameters(rows: Sequence[tuple[Any, ...]]) -> list[Any]:
    parameters = list(chain.from_iterable(rows))
    for position in range(_STARTED_AT, len(parameters), len(rows[0])):
        # As Django writes it for SQLite. PostgreSQL reads it in the connection's zone, which is UTC.
        parameters[position] = (_EPOCH + timedelta(0, parameters[position])).isoformat(" ")
    return parameters
