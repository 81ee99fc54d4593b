"""Deadlines for connections that wait on their clients. One sweep a second costs less than a timer for each."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Connection = TypeVar("Connection")


class Waiting(Generic[Connection]):
    """Connections that wait for the same thing. When there are too many, the one that came first is cut off."""

    def __init__(self, seconds: int, cut_off: Callable[[Connection], None], most: float = float("inf")) -> None:
        self.most = most
        self._seconds = seconds
        self._cut_off = cut_off
        self._deadlines: dict[Connection, float] = {}
        self._now = 0  # counts sweeps, so that no client is blamed for a time in which this process stood still

    def add(self, connection: Connection) -> None:
        self._deadlines[connection] = self._now + self._seconds
        if len(self._deadlines) > self.most:
            self._end(next(iter(self._deadlines)))

    def extend(self, connection: Connection, seconds: float) -> None:
        """Never past a fresh deadline: time cannot be saved up."""
        if connection in self._deadlines:
            self._deadlines[connection] = min(self._deadlines[connection] + seconds, self._now + self._seconds)

    def discard(self, connection: Connection) -> None:
        self._deadlines.pop(connection, None)

    def sweep(self) -> None:
        self._now += 1
        for connection in [one for one, deadline in self._deadlines.items() if deadline < self._now]:
            self._end(connection)

    def _end(self, connection: Connection) -> None:
        self.discard(connection)
        self._cut_off(connection)


async def sweep_forever(groups: Iterable[Waiting[Connection]]) -> None:
    while True:
        await asyncio.sleep(1)
        for group in groups:
            group.sweep()
