"""Every tenant's pool on this node."""

import asyncio
import time

from sandbox.pool.forks import Forks
from sandbox.pool.pool import Pool, PoolLimits
from sandbox.pool.worker import Shape

TEND_INTERVAL_S = 1
CLOSE_AFTER_S = 60


class Pools:
    def __init__(self) -> None:
        self.forks = Forks()
        self._pools: dict[int, Pool] = {}
        self._tending = asyncio.create_task(self._tend_forever())

    def pool(self, tenant_id: int, limits: PoolLimits, shape: Shape) -> Pool:
        pool = self._pools.get(tenant_id)
        if pool is None:
            pool = self._pools[tenant_id] = Pool(self.forks, limits, shape)
            asyncio.get_running_loop().call_later(0.05, pool.tend)  # the first script's own worker goes first
        pool.limits = limits
        return pool

    async def close(self) -> None:
        self._tending.cancel()
        for pool in self._pools.values():
            pool.close()
        await self.forks.close()

    async def _tend_forever(self) -> None:
        while True:
            await asyncio.sleep(TEND_INTERVAL_S)
            for tenant_id, pool in list(self._pools.items()):
                if pool.running or time.monotonic() - pool.used_at < CLOSE_AFTER_S:
                    pool.tend()
                else:
                    self._pools.pop(tenant_id).close()
