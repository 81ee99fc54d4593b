"""Every tenant's pool on this node."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sandbox.pool.forks import Forks
from sandbox.pool.governor import WORKER_BYTES, Governor
from sandbox.pool.pool import Pool, PoolLimits
from sandbox.pool.scheduling import current_core
from sandbox.pool.usage import has_idle_core
from sandbox.pool.worker import Shape, Worker

logger = logging.getLogger(__name__)

TEND_INTERVAL_S = 1
CLOSE_AFTER_S = 60
CROWDED_PAST_POOLS = 32
IDLE_CORE_TRUSTED_S = 0.25


class Pools:
    def __init__(self, max_workers: int, memory_bytes: int) -> None:
        self.forks = Forks()
        self.running = 0
        self.queueing: dict[Pool, None] = {}
        # At most half the memory goes on merely having workers.
        self.max_workers = max(2, min(max_workers, memory_bytes // (2 * WORKER_BYTES)))
        self._governor = Governor(memory_bytes)
        self._pools: dict[int, Pool] = {}
        self._idle_core_until = 0.0
        self._tending = asyncio.create_task(self._tend_forever())

    @asynccontextmanager
    async def worker(self, tenant_id: int, limits: PoolLimits, owner: str, shape: Shape) -> AsyncIterator[Worker]:
        """Raises Busy or SandboxUnavailable."""
        pool = self._pools.get(tenant_id)
        if pool is None:
            pool = self._pools[tenant_id] = Pool(self, limits, shape)
            asyncio.get_running_loop().call_later(0.05, pool.tend)  # the first script's own worker goes first
        pool.limits = limits
        worker = await pool.acquire(owner, shape)
        # The kernel may put a worker that has slept for long on our own core, though another is idle.
        worker.keep_off(current_core() if self.running == 1 and self._finds_idle_core() else None)
        worker.has_spare_core = self._has_spare_core
        self._governor.lend(tenant_id, worker)
        try:
            yield worker
        finally:
            self._governor.take_back(worker)
            pool.release(worker)

    def expect_script(self, tenant_id: int, owner: str) -> None:
        """A hint, which lets the caller's worker refill an idle core's caches while the script is being admitted."""
        pool = self._pools.get(tenant_id)
        worker = pool.last_used_by(owner) if pool and not self.running else None
        if worker and worker.is_cold and self._finds_idle_core():
            worker.keep_off(current_core())
            worker.wake()

    def _finds_idle_core(self) -> bool:
        if time.monotonic() > self._idle_core_until and has_idle_core():
            self._idle_core_until = time.monotonic() + IDLE_CORE_TRUSTED_S
        return time.monotonic() < self._idle_core_until

    def _has_spare_core(self) -> bool:
        return self.running == 1 and time.monotonic() < self._idle_core_until

    def use(self, tenant_id: int) -> tuple[int, int]:
        """How many of the tenant's workers on this node are running, and how many idle."""
        pool = self._pools.get(tenant_id)
        return (pool.running, pool.idle_count) if pool else (0, 0)

    @property
    def is_crowded(self) -> bool:
        return len(self._pools) > CROWDED_PAST_POOLS

    def make_room(self) -> None:
        """Before a fork for a waiting script: on a full node, an idle worker gives way."""
        if self.forks.worker_count >= self.max_workers:
            max(self._pools.values(), key=lambda pool: pool.idle_count).drop_idle()

    async def close(self) -> None:
        self._tending.cancel()
        for pool in self._pools.values():
            pool.close()
        await self.forks.close()

    async def _tend_forever(self) -> None:
        while True:
            await asyncio.sleep(TEND_INTERVAL_S)
            try:
                self._tend()
            except Exception:
                logger.exception("Tending the worker pools failed")

    def _tend(self) -> None:
        self._governor.check_idle()
        for tenant_id, pool in list(self._pools.items()):
            if pool.running or time.monotonic() - pool.used_at < CLOSE_AFTER_S:
                pool.tend()
            else:
                self._pools.pop(tenant_id).close()
