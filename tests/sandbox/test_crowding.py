"""A node with many tenants."""

import asyncio

import pytest

from sandbox.pool.pool import PoolLimits
from sandbox.pool.pools import CROWDED_PAST_POOLS, Pools
from sandbox.pool.worker import Shape


@pytest.mark.anyio
async def test_on_a_crowded_node_only_tenants_that_need_spare_workers_get_them():
    pools, limits, shape = Pools(4096, 2**33), PoolLimits(4, 64), Shape("native", 16)
    try:
        for tenant_id in range(CROWDED_PAST_POOLS):
            async with pools.worker(tenant_id, PoolLimits(0, 1), "key:1", shape):
                pass
        async with pools.worker(100, limits, "key:1", shape):
            pass
        async with pools.worker(101, limits, "key:1", shape), pools.worker(101, limits, "key:1", shape):
            pass
        async with asyncio.timeout(10):
            while pools.use(101)[1] < limits.warm:
                await asyncio.sleep(0.02)
        assert pools.use(100) == (0, 1)
    finally:
        await pools.close()
