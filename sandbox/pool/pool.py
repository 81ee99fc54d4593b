"""One tenant's workers."""

import asyncio
import time
from collections import deque
from contextlib import suppress
from contextvars import Context
from typing import NamedTuple, Protocol

from sandbox.pool.errors import Busy, SandboxUnavailable
from sandbox.pool.forks import Forks
from sandbox.pool.worker import Shape, Worker

QUEUE_WAIT_S = 3
QUEUE_PER_SLOT = 4
MIN_QUEUE = 16
MAX_WARMED_AT_ONCE = 32
MAX_FORKS_AT_ONCE = 4
SURPLUS_IDLE_S = 5  # workers past the warm size wait this long for the next burst
SPARES_FOR_S = 60  # on a crowded node, from when a script last found every worker taken


class PoolLimits(NamedTuple):
    warm: int
    concurrent: int


class Node(Protocol):
    """What the pools of one server share."""

    forks: Forks
    max_workers: int
    running: int
    queueing: dict["Pool", None]  # the pools in which scripts wait, longest waiting first

    @property
    def is_crowded(self) -> bool: ...

    def make_room(self) -> None: ...


class Pool:
    def __init__(self, node: Node, limits: PoolLimits, shape: Shape) -> None:
        self.limits = limits
        self.warm_shape = shape
        self.used_at = time.monotonic()
        self.running = 0
        self._node = node
        self._idle: list[Worker] = []  # least recently used first
        self._queue: deque[asyncio.Future[None]] = deque()
        self._forking: set[asyncio.Task[Worker]] = set()
        self._fork_turns = asyncio.Semaphore(MAX_FORKS_AT_ONCE)
        self._closed = False
        self._spares_until = 0.0

    async def acquire(self, owner: str, shape: Shape) -> Worker:
        """Raises Busy or SandboxUnavailable."""
        self.used_at = time.monotonic()  # or it could be closed as idle while this waits for room on the node
        await self._take_slot()
        try:
            worker = self._take_idle(owner, shape) or await self._fork_in_turn(owner, shape)
        except BaseException:
            self._free_slot()
            raise
        worker.owner = owner
        self.warm_shape = shape
        return worker

    def release(self, worker: Worker) -> None:
        """Take back a worker, which is used again if it is still alive."""
        self._rest(worker)
        self._free_slot()

    def tend(self) -> None:
        """Keep just the warm number of idle workers. On a crowded node, a tenant that gets by with one keeps one."""
        if self._closed:
            return
        has_spares = not self._node.is_crowded or time.monotonic() < self._spares_until
        warm = self.limits.warm if has_spares else min(1, self.limits.warm)
        self._idle = [worker for worker in self._idle if worker.is_alive]
        while len(self._idle) > warm and time.monotonic() - self._idle[0].idle_since > SURPLUS_IDLE_S:
            self._idle.pop(0).kill()
        missing = warm - len(self._idle) - len(self._forking) if has_spares else 0
        for _ in range(min(missing, MAX_WARMED_AT_ONCE)):
            if self._node.forks.worker_count < self._node.max_workers // 2:
                self._fork(self.warm_shape).add_done_callback(self._rest_when_forked)

    @property
    def idle_count(self) -> int:
        return sum(worker.is_alive for worker in self._idle)

    def last_used_by(self, owner: str) -> Worker | None:
        return next((worker for worker in reversed(self._idle) if worker.owner == owner), None)

    def drop_idle(self) -> None:
        if oldest := next((worker for worker in self._idle if worker.is_alive), None):
            oldest.kill()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().kill()

    @property
    def _has_room(self) -> bool:
        # No tenant takes more than it leaves, so a filling node still has room for one that has nothing running.
        return self.running < min(self.limits.concurrent, self._node.max_workers - self._node.running)

    def _count(self, change: int) -> None:
        self.running += change
        self._node.running += change

    async def _take_slot(self) -> None:
        if self._has_room and not self._queue:
            self._count(+1)
            return
        busy = Busy(f"This tenant is running {self.running} scripts, and there is no room for more. Retry shortly.")
        if len(self._queue) >= max(MIN_QUEUE, QUEUE_PER_SLOT * self.limits.concurrent):
            raise busy
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        self._node.queueing[self] = None
        self._admit()  # the limit may have been raised
        try:
            async with asyncio.timeout(QUEUE_WAIT_S):
                await turn
        except BaseException as error:
            if turn.done() and not turn.cancelled():
                self._free_slot()
            with suppress(ValueError):
                self._queue.remove(turn)
            if isinstance(error, TimeoutError):
                raise busy from None
            raise

    def _free_slot(self) -> None:
        self._count(-1)
        self.used_at = time.monotonic()
        for pool in list(self._node.queueing):  # what it waits for may be room on the node
            pool._admit()

    def _admit(self) -> None:
        while self._queue and self._has_room:
            if not (turn := self._queue.popleft()).done():
                self._count(+1)
                turn.set_result(None)
        if not self._queue:
            self._node.queueing.pop(self, None)

    def _take_idle(self, owner: str, shape: Shape) -> Worker | None:
        for wanted in (owner, None):
            for position in reversed(range(len(self._idle))):
                worker = self._idle[position]
                if worker.owner == wanted and worker.shape == shape and worker.is_alive:
                    return self._idle.pop(position)
        return None

    async def _fork_in_turn(self, owner: str, shape: Shape) -> Worker:
        """The fork server takes orders one by one, so a burst of them would stand in front of every other tenant's."""
        async with self._fork_turns:
            return self._take_idle(owner, shape) or await self._fork_now(shape)

    async def _fork_now(self, shape: Shape) -> Worker:
        if self.running > 1 or self._idle:
            self._spares_until = time.monotonic() + SPARES_FOR_S
        self._node.make_room()
        fork = self._fork(shape)
        try:
            worker = await asyncio.shield(fork)
        except asyncio.CancelledError:
            fork.add_done_callback(self._rest_when_forked)
            raise
        if not worker.is_alive:
            raise SandboxUnavailable("a new worker ended at once")
        return worker

    def _fork(self, shape: Shape) -> asyncio.Task[Worker]:
        fork = Context().run(self._node.forks.fork, shape)  # a worker outlives the request that it was forked for
        self._forking.add(fork)
        fork.add_done_callback(self._forking.discard)
        return fork

    def _rest_when_forked(self, fork: asyncio.Task[Worker]) -> None:
        if not fork.cancelled() and not fork.exception():  # the next script meets the same error, and reports it
            self._rest(fork.result())

    def _rest(self, worker: Worker) -> None:
        if self._closed:
            worker.kill()
        if worker.is_alive:
            worker.idle_since = time.monotonic()
            self._idle.append(worker)
        if len(self._idle) > self.limits.warm + self.limits.concurrent:
            self._idle.pop(0).kill()
