"""A process's connections to PostgreSQL.

psycopg's own pool connects in the background, so a caller would wait out a timeout and never learn the cause.
"""

import select
import threading
import time
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.abc import PQGen

IDLE_IN_TRANSACTION_S = 30  # frees the locks of a node that has frozen
REST_S = 1

_SET_UP = """
    SET statement_timeout = {statement_ms}; SET idle_in_transaction_session_timeout = {idle_ms};
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""


class Connection(psycopg.Connection[Any]):
    """Has a deadline of its own: a frozen server enforces no timeout, and its kernel keeps TCP alive."""

    patience_s: float | None = None
    went_silent = False

    def wait(self, gen: PQGen[Any], *args: Any, **kwargs: Any) -> Any:
        return super().wait(
            self._until(time.monotonic() + self.patience_s, gen) if self.patience_s else gen, *args, **kwargs
        )

    def _until(self, deadline: float, steps: PQGen[Any]) -> PQGen[Any]:
        try:
            wanted = next(steps)
            while (ready := (yield wanted)) or time.monotonic() < deadline:
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value
        self.went_silent = True
        self.close()
        raise psycopg.OperationalError(f"PostgreSQL did not answer in {self.patience_s} s")

    def was_dropped(self) -> bool:
        """A server says nothing to an idle connection but goodbye, so this needs no round trip."""
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))


class Pool:
    def __init__(self, size: int, timeout_s: int) -> None:
        self._size, self._timeout_s = size, timeout_s
        self._places = threading.Semaphore(size)
        self._idle: list[Connection] = []
        self._resting_until = 0.0

    def take(self, parameters: dict[str, Any]) -> Connection:
        if not self._places.acquire(timeout=self._timeout_s):
            raise psycopg.OperationalError(f"All {self._size} connections are in use (CODEMODE_DATABASE_CONNECTIONS)")
        try:
            if time.monotonic() < self._resting_until:
                raise psycopg.OperationalError("PostgreSQL is not answering")
            return self._reuse() or self._connect(parameters)
        except BaseException:
            self._places.release()
            raise

    def give_back(self, connection: Connection) -> None:
        if connection.went_silent:
            self._rest()
        if connection.patience_s and connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
            self._idle.append(connection)
        else:
            connection.close()
        self._places.release()

    def _reuse(self) -> Connection | None:
        with suppress(IndexError):
            while (connection := self._idle.pop()).was_dropped():
                connection.close()
            return connection
        return None

    def _connect(self, parameters: dict[str, Any]) -> Connection:
        try:
            connection = Connection.connect(**parameters, autocommit=True)
        except psycopg.errors.ConnectionTimeout:
            self._rest()
            raise
        connection.patience_s = self._timeout_s + 1  # so that a live server's own error comes first
        connection.execute(_SET_UP.format(statement_ms=self._timeout_s * 1000, idle_ms=IDLE_IN_TRANSACTION_S * 1000))
        return connection

    def _rest(self) -> None:
        """Lets the callers that have queued behind a timeout fail at once, and not each after a timeout of its own."""
        self._resting_until = time.monotonic() + REST_S
        while connection := self._reuse():
            connection.close()
