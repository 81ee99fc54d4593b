"""Runs scripts and direct calls, for every interface alike. There is one Executor in a process."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Self

import anyio
import msgspec
from django.conf import settings
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from sandbox.audit.recovery import Lease
from sandbox.audit.retention import prune_forever
from sandbox.audit.trail import Trail
from sandbox.audit.writer import AuditUnavailable, AuditWriter
from sandbox.broker import Broker
from sandbox.outcome import Failure, Outcome
from sandbox.pool.errors import Busy, SandboxUnavailable
from sandbox.pool.pool import PoolLimits
from sandbox.pool.pools import Pools
from sandbox.pool.worker import Shape
from sandbox.run import ScriptRun
from sandbox.stopping import Stopper
from sandbox.turns import Turns
from sandbox.worker.protocol import Returned
from sandbox.worker.reply import render
from tenants.callers import ACCESS_ENDED, Caller
from tenants.catalog.view import MAX_REPLY_CHARS
from tenants.registry import Registry
from tenants.rules import PolicySpec
from tenants.snapshot import Snapshot
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

EXECUTOR = "codemode.executor"  # a view finds the server's own under this key of `request.scope`
MAX_SCRIPT_CHARS = 100_000
LATE_WRITE_GRACE_S = 10

Ending = Returned | Failure
Work = Callable[[Snapshot, PolicySpec, Broker, list[str]], Awaitable[Ending]]


class Executor:
    def __init__(self, is_server: bool) -> None:
        self.registry = Registry(keeps_sources_synced=is_server)
        self.pools = Pools(settings.CODEMODE_MAX_WORKERS, settings.CODEMODE_WORKER_MEMORY_MB << 20)
        self.turns = Turns()
        self._stopper = Stopper(self.registry)
        self._pruning = spawn(prune_forever()) if is_server else None
        self._audit = AuditWriter()
        self._lease = Lease()
        self._rates = MovingWindowRateLimiter(MemoryStorage())
        self._late_writes: set[asyncio.Task[bytes]] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, *, is_server: bool = False) -> AsyncIterator[Self]:
        executor = cls(is_server)
        await executor._lease.start()
        try:
            yield executor
        finally:
            await executor._close()

    @property
    def running(self) -> int:
        return len(self._stopper.running)

    async def run_script(
        self,
        caller: Caller,
        script: str,
        *,
        on_start: Callable[[str], None] | None = None,
        on_call: Callable[[str], None] | None = None,
        reply_chars: int = MAX_REPLY_CHARS,
    ) -> Outcome:
        """`on_start` is told the execution's id, and `on_call` the tool of each settled call. Cancelling stops it."""

        async def work(snapshot: Snapshot, policy: PolicySpec, broker: Broker, console: list[str]) -> Ending:
            if len(script) > MAX_SCRIPT_CHARS:
                message = (
                    f"A script may have {MAX_SCRIPT_CHARS:,} characters. Fetch data with tools; do not paste it in."
                )
                return Failure("too_large", message)
            shape = Shape(policy.engine, policy.memory_limit_mb)
            limits = PoolLimits(snapshot.worker_pool_size, snapshot.max_concurrent_executions)
            try:
                async with self.pools.worker(snapshot.tenant_id, limits, caller.id, shape) as worker:
                    return await ScriptRun(worker, broker, policy, console, on_call).run(script, reply_chars)
            except Busy as error:
                return Failure("busy", str(error))
            except SandboxUnavailable as error:
                return Failure("sandbox_crashed", f"The script was not run, as there is no sandbox: {error}.")

        return await self._execute(caller, script[:MAX_SCRIPT_CHARS], work, on_start)

    async def call_tool(self, caller: Caller, name: str, arguments: dict[str, Any]) -> Outcome:
        """One call without a script, as an execution of its own."""

        async def work(snapshot: Snapshot, policy: PolicySpec, broker: Broker, console: list[str]) -> Ending:
            answers: asyncio.Queue[bytes | Failure] = asyncio.Queue()
            broker.submit(name, msgspec.json.encode(arguments), answers.put_nowait)
            try:
                async with asyncio.timeout(policy.timeout_ms / 1000):
                    answer = await answers.get()
            except TimeoutError:
                return Failure("timeout", f"{name} did not answer within the limit of {policy.timeout_ms} ms.")
            return answer if isinstance(answer, Failure) else render(answer, MAX_REPLY_CHARS)

        return await self._execute(caller, None, work)

    async def _execute(
        self, caller: Caller, script: str | None, work: Work, on_start: Callable[[str], None] | None = None
    ) -> Outcome:
        access = await self.registry.access(caller)
        if access is None:
            return Outcome(None, Failure("denied", ACCESS_ENDED))
        if self._audit.is_failing and not await self._commit():
            return Outcome(None, Failure("busy", "Nothing ran: the audit log cannot be written. Retry later."))
        tenant, view = access
        trail = Trail(self._audit, self._lease.process_id, caller, script)
        broker = Broker(self.registry, self.turns, trail, caller, self._late_writes)
        console: list[str] = []
        ending: Ending = Failure("cancelled", "The client disconnected or cancelled, or the server stopped.")

        def stop(message: str) -> None:
            nonlocal ending
            ending = Failure("cancelled", message)
            scope.cancel()

        try:
            with anyio.CancelScope() as scope, self._stopper.watch(trail.execution_id, caller, stop):
                if on_start:
                    on_start(trail.execution_id)
                ending = self._over_rate(caller, view.policy) or await work(
                    tenant.snapshot, view.policy, broker, console
                )
        except Exception:
            logger.exception("Execution %s failed inside the platform", trail.execution_id)
            ending = Failure("sandbox_crashed", "The platform failed. Its log has the details.")
        finally:
            broker.close()
            trail.close(ending, "\n".join(console))
        if not await self._commit():
            ending = Failure("busy", "The script ran, but its result is withheld: the audit log cannot be written.")
        return Outcome(trail.execution_id, ending, "\n".join(console), broker.writes)

    def _over_rate(self, caller: Caller, policy: PolicySpec) -> Failure | None:
        if policy.executions_per_minute is None:
            return None
        limit = (RateLimitItemPerMinute(policy.executions_per_minute), str(caller.tenant_id), caller.id)
        if self._rates.hit(*limit):
            return None
        wait = max(1, round(self._rates.get_window_stats(*limit).reset_time - time.time()))
        message = f"The limit is {policy.executions_per_minute} executions a minute. Retry in {wait} s."
        return Failure("rate_limited", f"{message} One script can make many calls.")

    async def _commit(self) -> bool:
        try:
            await self._audit.commit()
        except AuditUnavailable:
            return False
        return True

    async def _close(self) -> None:
        self._stopper.close()
        if self._pruning:
            self._pruning.cancel()
        if self._late_writes:
            _, unanswered = await asyncio.wait(self._late_writes, timeout=LATE_WRITE_GRACE_S)
            for write in unanswered:
                write.cancel()
            await asyncio.gather(*unanswered, return_exceptions=True)
        await self._audit.close()
        await asyncio.gather(self.pools.close(), self.registry.close(), self._lease.close())
