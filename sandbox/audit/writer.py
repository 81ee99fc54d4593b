"""Commits audit rows in groups: many scripts share one transaction."""

import asyncio
import logging
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple

from msgspec.structs import astuple

from sandbox.audit.refusals import REFUSALS, commit_around_refusals
from sandbox.audit.rows import Row
from sandbox.audit.store import TABLES, RowStore, Values
from sandbox.audit.tally import Tallies

logger = logging.getLogger(__name__)

MAX_DELAY_S = 0.05
RETRY_DELAY_S = 1
COMMIT_TIMEOUT_S = 10
MAX_BACKLOG_ROWS = 2000
REFUSAL_KEPT_S = 3600  # longer than a script can run


class _Group(NamedTuple):
    rows: dict[str, Row]
    values: Values  # rows go on changing while the thread works
    must_sync: bool
    waiters: list[asyncio.Future[bool]]


class AuditWriter:
    def __init__(self) -> None:
        self.is_failing = False
        self.incomplete: set[str] = set()  # executions with a row that the database took only in part
        self.tallies = Tallies()
        self._loop = asyncio.get_running_loop()
        self._unwritten: dict[str, Row] = {}
        self._waiters: list[asyncio.Future[bool]] = []
        self._must_sync = False
        self._watchdog: asyncio.TimerHandle | None = None  # while a group is being written
        self._is_stuck = False
        self._timer: asyncio.TimerHandle | None = None
        self._groups: SimpleQueue[_Group | None] = SimpleQueue()
        self._thread = Thread(target=self._store_groups, name="audit", daemon=True)
        self._thread.start()

    @property
    def is_behind(self) -> bool:
        """New work must then wait for a commit, which is what bounds the backlog."""
        return self.is_failing or len(self._unwritten) > MAX_BACKLOG_ROWS

    def is_committing(self) -> bool:
        return self._watchdog is not None

    def record(self, row: Row) -> None:
        """Store the row, new or changed, within MAX_DELAY_S."""
        self._unwritten[row.id] = row
        if self._timer is None:
            self._timer = self._loop.call_later(MAX_DELAY_S, self._on_timer)

    async def commit(self, *, sync: bool = False) -> bool:
        """Whether every row recorded so far could be committed, if only in part: see `incomplete`.

        A commit survives a crash of the process. With `sync` it also survives a loss of power.
        """
        if self._is_stuck:
            return False
        waiter: asyncio.Future[bool] = self._loop.create_future()
        self._waiters.append(waiter)
        self._must_sync |= sync
        if len(self._waiters) == 1:
            self._loop.call_soon(self._write)  # others that are ready in this turn of the loop join the group
        return await waiter

    async def close(self) -> None:
        await self.tallies.close()
        if not await self.commit():
            logger.error("%d audit rows could not be written", len(self._unwritten))
        if self._timer:
            self._timer.cancel()
        self._groups.put(None)
        if not self._is_stuck:
            await asyncio.to_thread(self._thread.join)

    def _on_timer(self) -> None:
        self._timer = None
        self._write()

    def _write(self) -> None:
        if self._watchdog or not (self._unwritten or self._waiters):
            return
        group = _Group(self._unwritten, {kind: [] for kind in TABLES}, self._must_sync, self._waiters)
        for row in group.rows.values():
            group.values[type(row)].append(astuple(row))
        self._unwritten, self._waiters, self._must_sync = {}, [], False
        self._watchdog = self._loop.call_later(COMMIT_TIMEOUT_S, self._give_up_waiting, group)
        self._groups.put(group)

    def _store_groups(self) -> None:
        store = RowStore()
        while group := self._groups.get():
            failure = None
            try:
                self._store(store, group)
            except Exception as error:
                failure = error
            if not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._written, group, failure)
        store.close()

    def _store(self, store: RowStore, group: _Group) -> None:
        try:
            store.commit(group.values, group.must_sync)
        except REFUSALS:
            executions = commit_around_refusals(store, group.values, group.must_sync)
            self._loop.call_soon_threadsafe(self._note_incomplete, executions)

    def _note_incomplete(self, executions: set[str]) -> None:
        if new := executions - self.incomplete:
            self.incomplete |= new
            self._loop.call_later(REFUSAL_KEPT_S, self.incomplete.difference_update, new)

    def _give_up_waiting(self, group: _Group) -> None:
        """The group may still be committed. Its rows' later states follow it, so the log ends up true."""
        self._is_stuck = True
        self._report(TimeoutError(f"no commit in {COMMIT_TIMEOUT_S} s"), group.waiters + self._waiters)
        self._waiters = []

    def _report(self, error: Exception | None, waiters: list[asyncio.Future[bool]]) -> None:
        if error and not self.is_failing:
            logger.error("The audit log cannot be written; scripts are refused until it can", exc_info=error)
        elif self.is_failing and not error:
            logger.warning("The audit log can be written again")
        self.is_failing = error is not None
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(error is None)

    def _written(self, group: _Group, error: Exception | None) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._watchdog, self._is_stuck = None, False
        if error:
            self._unwritten = group.rows | self._unwritten
        self._report(error, group.waiters)
        if self._waiters:
            self._write()
        elif self._unwritten and self._timer is None:
            self._timer = self._loop.call_later(RETRY_DELAY_S if error else 0, self._on_timer)
