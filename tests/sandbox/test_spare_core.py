"""A lone script's worker runs on another core than the server's, while one is idle."""

import asyncio
import os
import subprocess
import sys

import pytest

from sandbox.pool.pool import PoolLimits
from sandbox.pool.pools import Pools
from sandbox.pool.usage import CORES, cpu_seconds
from sandbox.pool.worker import Shape

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(CORES < 2, reason="there is no other core")]
LIMITS, SHAPE = PoolLimits(2, 4), Shape("native", 16)


@pytest.fixture
async def pools():
    pools = Pools(16, 2**30)
    yield pools
    await pools.close()


@pytest.fixture
def idle_machine(monkeypatch):
    """Other tests keep the real one busy."""
    monkeypatch.setattr("sandbox.pool.pools.has_idle_core", lambda: True)


def cores_of(worker):
    return len(os.sched_getaffinity(worker.pid))


async def until(holds):
    async with asyncio.timeout(10):
        while not holds():
            await asyncio.sleep(0.02)


async def test_only_a_lone_script_is_kept_off_a_core_and_only_at_first(pools, idle_machine):
    async with pools.worker(1, LIMITS, "key:1", SHAPE) as first:
        assert cores_of(first) == CORES - 1
        async with pools.worker(1, LIMITS, "key:1", SHAPE) as second:
            assert cores_of(second) == CORES
        await until(lambda: cores_of(first) == CORES)


async def test_on_a_busy_machine_a_worker_may_use_every_core(pools):
    hogs = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(CORES)]
    try:
        await until(lambda: all(cpu_seconds(hog.pid) > 0.05 for hog in hogs))
        async with pools.worker(1, LIMITS, "key:1", SHAPE) as worker:
            assert cores_of(worker) == CORES
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


async def test_an_expected_script_wakes_only_its_callers_worker(pools, idle_machine):
    async with pools.worker(1, LIMITS, "key:1", SHAPE) as mine, pools.worker(1, LIMITS, "key:2", SHAPE) as other:
        await until(lambda: cores_of(mine) == CORES)
    await until(lambda: mine.is_cold)
    pools.expect_script(1, "key:1")
    assert (cores_of(mine), cores_of(other)) == (CORES - 1, CORES)
    async with pools.worker(1, LIMITS, "key:1", SHAPE) as worker:
        assert worker is mine
