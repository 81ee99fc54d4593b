"""What an execution must pass before it runs: its caller's access, the rate limit, and room for a worker."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING

from django.db import DatabaseError
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from sandbox.audit.writer import AuditWriter
from sandbox.outcome import Failure
from sandbox.pool.errors import Busy, SandboxUnavailable
from sandbox.pool.pool import QUEUE_WAIT_S, PoolLimits
from sandbox.pool.pools import Pools
from sandbox.pool.worker import Shape, Worker
from tenants.callers import ACCESS_ENDED, Caller
from tenants.registry import Registry
from tenants.rules import PolicySpec
from tenants.snapshot import Snapshot

if TYPE_CHECKING:
    from sandbox.cluster.limits import SharedLimits


class Admission:
    def __init__(self, registry: Registry, pools: Pools, audit: AuditWriter) -> None:
        self.shared: SharedLimits | None = None  # with the other nodes
        self._registry = registry
        self._pools = pools
        self._audit = audit
        self._rates = MovingWindowRateLimiter(MemoryStorage())

    async def admit(self, caller: Caller) -> tuple[Snapshot, PolicySpec] | Failure:
        try:
            access = await self._registry.access(caller)
        except DatabaseError:
            return Failure("busy", "Nothing ran: the database is unavailable. Retry shortly.")
        if access is None:
            return Failure("denied", ACCESS_ENDED)
        if self._audit.is_behind and not await self._audit.commit():
            return Failure("busy", "Nothing ran: the audit log cannot be written. Retry later.")
        return access[0].snapshot, access[1].policy

    async def over_rate(self, caller: Caller, policy: PolicySpec) -> Failure | None:
        most = policy.executions_per_minute
        if most is None:
            return None
        limit = (RateLimitItemPerMinute(most), str(caller.tenant_id), caller.id)
        wait_s = await self.shared.count_execution(f"{caller.tenant_id}:{caller.id}", most) if self.shared else 0.0
        if not wait_s:
            if self._rates.hit(*limit):
                return None
            wait_s = self._rates.get_window_stats(*limit).reset_time - time.time()
        message = f"The limit is {most} executions a minute. Retry in {max(1, round(wait_s))} s."
        return Failure("rate_limited", f"{message} One script can make many calls.")

    def worker(self, snapshot: Snapshot, policy: PolicySpec, caller: Caller) -> AbstractAsyncContextManager[Worker]:
        """Entering it raises Busy or SandboxUnavailable, which `no_worker` explains."""
        limits = PoolLimits(snapshot.worker_pool_size, snapshot.max_concurrent_executions)
        worker = self._pools.worker(snapshot.tenant_id, limits, caller.id, Shape(policy.engine, policy.memory_limit_mb))
        return _with_slot(worker, self.shared, snapshot) if self.shared else worker


def no_worker(error: Busy | SandboxUnavailable) -> Failure:
    if isinstance(error, Busy):
        return Failure("busy", str(error))
    return Failure("sandbox_crashed", f"The script was not run, as there is no sandbox: {error}.")


@asynccontextmanager
async def _with_slot(
    lending: AbstractAsyncContextManager[Worker], shared: "SharedLimits", snapshot: Snapshot
) -> AsyncIterator[Worker]:
    """The node's own queue comes first, as it bounds how many wait in the cluster's. They share one time limit."""
    gives_up_at = time.monotonic() + QUEUE_WAIT_S
    async with (
        lending as worker,
        shared.slot(snapshot.tenant_id, snapshot.max_concurrent_executions, gives_up_at - time.monotonic()),
    ):
        yield worker
