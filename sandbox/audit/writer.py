"""Commits audit rows in groups: many scripts share one transaction."""

import asyncio
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
from django.db import Error as DatabaseFailure
from django.db import connection

from sandbox.audit.rows import CallRow, ExecutionRow, Row
from sandbox.audit.tally import Tallies
from sandbox.models import Call, Execution
from tenants.database import concurrent_transaction

logger = logging.getLogger(__name__)

MAX_DELAY_S = 0.05
RETRY_DELAY_S = 1
COMMIT_TIMEOUT_S = 10
MAX_BACKLOG_ROWS = 2000
CHECKPOINT_PAGES = 8000  # each checkpoint waits for the disk twice, and copies the same few pages of each index
ROWS_PER_STATEMENT = 32  # the parameters stay within what every database takes

_TABLES: dict[type[Row], str] = {ExecutionRow: Execution._meta.db_table, CallRow: Call._meta.db_table}
_FIXED_COLUMNS = {"id", "started_at", "tenant_id", "caller", "execution_id", "seq", "tool"}
_EPOCH = datetime(1970, 1, 1)
_STARTED_AT = Row.__struct_fields__.index("started_at")


class AuditUnavailable(Exception):
    pass


class AuditWriter:
    def __init__(self) -> None:
        self.is_failing = False
        self.tallies = Tallies()
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="audit")
        self._unwritten: dict[str, Row] = {}
        self._waiters: list[asyncio.Future[None]] = []
        self._must_sync = False
        self._watchdog: asyncio.TimerHandle | None = None  # while a group is being written
        self._is_stuck = False
        self._timer: asyncio.TimerHandle | None = None
        self._is_syncing: bool | None = None  # the connection's setting; only the thread touches it

    @property
    def is_behind(self) -> bool:
        """New work must then wait for a commit, which is what bounds the backlog."""
        return self.is_failing or len(self._unwritten) > MAX_BACKLOG_ROWS

    def record(self, row: Row) -> None:
        """Store the row, new or changed, within MAX_DELAY_S."""
        self._unwritten[row.id] = row
        if self._timer is None:
            self._timer = self._loop.call_later(MAX_DELAY_S, self._on_timer)

    async def commit(self, *, sync: bool = False) -> None:
        """Wait until every row recorded so far is committed, or raise AuditUnavailable.

        A commit survives a crash of the process. With `sync` it also survives a loss of power.
        """
        if self._is_stuck:
            raise AuditUnavailable
        waiter = self._loop.create_future()
        self._waiters.append(waiter)
        self._must_sync |= sync
        if len(self._waiters) == 1:
            self._loop.call_soon(self._write)  # others that are ready in this turn of the loop join the group
        await waiter

    async def close(self) -> None:
        await self.tallies.close()
        try:
            await self.commit()
        except AuditUnavailable:
            logger.error("%d audit rows could not be written", len(self._unwritten))
        if self._timer:
            self._timer.cancel()
        if not self._is_stuck:
            await self._loop.run_in_executor(self._thread, lambda: connection.close())
        self._thread.shutdown(wait=False)

    def _on_timer(self) -> None:
        self._timer = None
        self._write()

    def _write(self) -> None:
        if self._watchdog or not (self._unwritten or self._waiters):
            return
        rows, waiters, sync = self._unwritten, self._waiters, self._must_sync
        self._unwritten, self._waiters, self._must_sync = {}, [], False
        self._watchdog = self._loop.call_later(COMMIT_TIMEOUT_S, self._give_up_waiting, waiters)
        # Rows go on changing while the thread works, so it gets their values.
        values = [(type(row), msgspec.structs.astuple(row)) for row in rows.values()]
        self._thread.submit(self._store_and_report, values, sync, rows, waiters)

    def _store_and_report(self, values: list[tuple[type[Row], tuple[Any, ...]]], sync: bool, *group: Any) -> None:
        failure = None
        try:
            self._store(values, sync)
        except Exception as error:
            failure = error
            with suppress(DatabaseFailure):
                connection.close()
            self._is_syncing = None
        self._loop.call_soon_threadsafe(self._written, failure, *group)

    def _store(self, values: list[tuple[type[Row], tuple[Any, ...]]], sync: bool) -> None:
        with connection.cursor() as cursor:
            is_sqlite = connection.vendor == "sqlite"
            if is_sqlite and sync != self._is_syncing:
                cursor.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                cursor.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
                self._is_syncing = sync
            # Django would rewrite each statement's marks for SQLite, which takes longer than running it.
            execute, mark = (connection.connection.execute, "?") if is_sqlite else (cursor.execute, "%s")
            with concurrent_transaction():  # on PostgreSQL, every commit is synchronous
                for kind in _TABLES:
                    rows = [row for row_kind, row in values if row_kind is kind]
                    for start in range(0, len(rows), ROWS_PER_STATEMENT):
                        part = rows[start : start + ROWS_PER_STATEMENT]
                        execute(_upsert(kind, len(part), mark), _parameters(part))

    def _give_up_waiting(self, waiters: list[asyncio.Future[None]]) -> None:
        """The group may still be committed. Its rows' later states follow it, so the log ends up true."""
        self._is_stuck = True
        self._report(TimeoutError(f"no commit in {COMMIT_TIMEOUT_S} s"), waiters + self._waiters)
        self._waiters = []

    def _report(self, error: Exception | None, waiters: list[asyncio.Future[None]]) -> None:
        if error and not self.is_failing:
            logger.error("The audit log cannot be written; scripts are refused until it can", exc_info=error)
        elif self.is_failing and not error:
            logger.warning("The audit log can be written again")
        self.is_failing = error is not None
        for waiter in waiters:
            if not waiter.done():
                waiter.set_exception(AuditUnavailable()) if error else waiter.set_result(None)

    def _written(self, error: Exception | None, rows: dict[str, Row], waiters: list[asyncio.Future[None]]) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._watchdog, self._is_stuck = None, False
        if error:
            self._unwritten = rows | self._unwritten
        self._report(error, waiters)
        if self._waiters:
            self._write()
        elif self._unwritten and self._timer is None:
            self._timer = self._loop.call_later(RETRY_DELAY_S if error else 0, self._on_timer)


@lru_cache
def _upsert(kind: type[Row], count: int, mark: str) -> str:
    """SQLite and PostgreSQL both take this. The ORM's bulk_create costs several times more than the database does."""
    columns = kind.__struct_fields__
    row = f"({', '.join([mark] * len(columns))})"
    updates = ", ".join(f"{column} = excluded.{column}" for column in columns if column not in _FIXED_COLUMNS)
    return (
        f"INSERT INTO {_TABLES[kind]} ({', '.join(columns)}) VALUES {', '.join([row] * count)} "
        f"ON CONFLICT (id) DO UPDATE SET {updates}"
    )


def _parameters(rows: Sequence[tuple[Any, ...]]) -> list[Any]:
    parameters = list(chain.from_iterable(rows))
    for position in range(_STARTED_AT, len(parameters), len(rows[0])):
        # As Django writes it for SQLite. PostgreSQL reads it in the connection's zone, which is UTC.
        parameters[position] = (_EPOCH + timedelta(seconds=parameters[position])).isoformat(" ")
    return parameters
