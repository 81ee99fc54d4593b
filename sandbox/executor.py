"""Runs scripts and direct calls, for every interface alike. There is one Executor in a process."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import anyio
import msgspec
from django.conf import settings
from django.db import DatabaseError
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from sandbox.approvals import store
from sandbox.approvals.journal import Pause
from sandbox.approvals.replay import ResumedRun
from sandbox.attempt import Attempt
from sandbox.audit.recovery import Lease
from sandbox.audit.trail import Trail
from sandbox.audit.writer import AuditUnavailable, AuditWriter
from sandbox.broker import Broker
from sandbox.outcome import Failure, Outcome
from sandbox.pool.errors import Busy, SandboxUnavailable
from sandbox.pool.pool import QUEUE_WAIT_S, PoolLimits
from sandbox.pool.pools import Pools
from sandbox.pool.worker import Shape, Worker
from sandbox.run import Ending, ScriptRun
from sandbox.stopping import Stopper
from sandbox.turns import Turns
from sandbox.upkeep import keep_up
from sandbox.watching import within
from sandbox.worker.protocol import Returned
from tenants import tracing
from tenants.callers import ACCESS_ENDED, Caller
from tenants.catalog.view import MAX_REPLY_CHARS
from tenants.database import in_thread
from tenants.registry import Registry
from tenants.rules import PolicySpec
from tenants.snapshot import Snapshot
from tenants.tasks import spawn

if TYPE_CHECKING:
    from sandbox.cluster.limits import SharedLimits
    from sandbox.cluster.link import Link

logger = logging.getLogger(__name__)

EXECUTOR = "codemode.executor"  # a view finds the server's own under this key of `request.scope`
MAX_SCRIPT_CHARS = 100_000
LATE_WRITE_GRACE_S = 10
RESUME_POLL_S = 0.05

Listener = Callable[[str], None] | None

_CANCELLED = Failure("cancelled", "The client disconnected or cancelled, or the server stopped.")
_NOT_PAUSED = Failure(
    "busy",
    "A call needs an approval and was not sent. The request could not be stored: "
    f"either {store.MAX_PAUSED:,} of this tenant's scripts wait already, or the database failed.",
)
_TOO_LONG = Failure(
    "too_large", f"A script may have {MAX_SCRIPT_CHARS:,} characters. Fetch data with tools; do not paste it in."
)


class Executor:
    def __init__(self, is_server: bool) -> None:
        self.registry = Registry(keeps_sources_synced=is_server)
        self.pools = Pools(settings.CODEMODE_MAX_WORKERS, settings.CODEMODE_WORKER_MEMORY_MB << 20)
        self.turns = Turns()
        self._stopper = Stopper(self.registry)
        self._upkeep = spawn(keep_up()) if is_server else None
        self._audit = AuditWriter()
        self._lease = Lease()
        self._rates = MovingWindowRateLimiter(MemoryStorage())
        self.link: Link | None = None  # to the other nodes
        self._shared: SharedLimits | None = None
        self._late_writes: set[asyncio.Task[None]] = set()
        self._resumes: dict[tuple[str, uuid.UUID], asyncio.Task[Outcome]] = {}  # by caller and execution

    @classmethod
    @asynccontextmanager
    async def open(cls, *, is_server: bool = False) -> AsyncIterator[Self]:
        executor = cls(is_server)
        await executor._lease.start()
        async with tracing.exporting():
            try:
                if settings.REDIS_URL:
                    await executor._join_cluster()
                yield executor
            finally:
                await executor._close()

    @property
    def audit(self) -> AuditWriter:
        return self._audit

    @property
    def running(self) -> int:
        return len(self._stopper.running)

    async def run_script(
        self,
        caller: Caller,
        script: str,
        *,
        on_start: Listener = None,
        on_call: Listener = None,
        reply_chars: int = MAX_REPLY_CHARS,
    ) -> Outcome:
        """`on_start` is told the execution's id, and `on_call` the tool of each settled call. Cancelling stops it."""

        async def work(snapshot: Snapshot, attempt: Attempt) -> Ending:
            if on_start:
                on_start(attempt.trail.execution_id)
            if len(script) > MAX_SCRIPT_CHARS:
                return _TOO_LONG
            try:
                async with self._worker(snapshot, attempt.policy, caller) as worker:
                    run = ScriptRun(worker, attempt.broker, attempt.policy, attempt.console, on_call)
                    return await run.run(script, reply_chars)
            except (Busy, SandboxUnavailable) as error:
                return _no_worker(error)

        return await self._start(caller, script[:MAX_SCRIPT_CHARS], work)

    async def call_tool(self, caller: Caller, name: str, arguments: dict[str, Any]) -> Outcome:
        """One call without a script, as an execution of its own."""
        return await self._start(caller, None, lambda _, attempt: attempt.call(name, msgspec.json.encode(arguments)))

    async def resume(self, caller: Caller, execution_id: str) -> Outcome:
        """Cancelling does not stop it: an approval can be spent only once, and the reply is kept for the next try."""
        try:
            key = (f"{caller.tenant_id}/{caller.id}", uuid.UUID(execution_id))
        except ValueError:
            return Outcome(None, Failure("invalid_arguments", "Pass the `execution` of a paused script as `resume`."))
        if key not in self._resumes:
            self._resumes[key] = spawn(within(tracing.current.get(), self._resume(caller, key[1])))
            self._resumes[key].add_done_callback(lambda _: self._resumes.pop(key))
        return await asyncio.shield(self._resumes[key])

    async def _join_cluster(self) -> None:
        from sandbox.cluster.limits import SharedLimits
        from sandbox.cluster.link import Link

        self.link = Link(settings.REDIS_URL)
        self._shared = SharedLimits(self.link)
        await self.link.start()

    async def _start(
        self, caller: Caller, script: str | None, work: Callable[[Snapshot, Attempt], Awaitable[Ending]]
    ) -> Outcome:
        admitted = await self._admit(caller)
        if isinstance(admitted, Failure):
            return Outcome(None, admitted)
        snapshot, policy = admitted
        attempt = self._attempt(caller, policy, Trail.begin(self._audit, self._lease.process_id, caller, script))

        async def within_rate() -> Ending:
            return await self._over_rate(caller, policy) or await work(snapshot, attempt)

        return await self._carry_out(attempt, within_rate())

    async def _resume(self, caller: Caller, execution_id: uuid.UUID) -> Outcome:
        try:
            while True:
                found = await in_thread(store.look_up)(caller, execution_id)
                if isinstance(found, store.Resumable):
                    found = await self._claim_and_go_on(caller, found)
                if found:
                    return found
                await asyncio.sleep(RESUME_POLL_S)
        except DatabaseError:
            return Outcome(str(execution_id), Failure("busy", "The database is unavailable. Resume again shortly."))
        except (Busy, SandboxUnavailable) as error:
            return Outcome(str(execution_id), _no_worker(error))

    async def _claim_and_go_on(self, caller: Caller, resumable: store.Resumable) -> Outcome | None:
        _, journal, refusals = resumable
        if journal.chosen_policy:
            caller = replace(caller, policy=journal.chosen_policy, has_chosen_policy=True)
        admitted = await self._admit(caller)
        if isinstance(admitted, Failure):
            return Outcome(None, admitted)
        snapshot, policy = admitted
        async with AsyncExitStack() as stack:
            # The worker comes first: when there is none to be had, the execution stays resumable.
            if journal.recording:
                worker = await stack.enter_async_context(self._worker(snapshot, policy, caller))
            if not await in_thread(store.claim)(resumable, self._lease.process_id):
                return None
            trail = Trail.resume(self._audit, self._lease.process_id, journal.trail, (one.row for one in journal.held))
            attempt = self._attempt(caller, policy, trail)
            attempt.restore(journal)
            if journal.recording:
                run = ResumedRun(worker, attempt.broker, policy, attempt.console, None)
                return await self._carry_out(attempt, run.resume(journal.recording, refusals), keeps_reply=True)
            return await self._carry_out(attempt, attempt.resume_call(refusals), keeps_reply=True)

    async def _admit(self, caller: Caller) -> tuple[Snapshot, PolicySpec] | Failure:
        try:
            access = await self.registry.access(caller)
        except DatabaseError:
            return Failure("busy", "Nothing ran: the database is unavailable. Retry shortly.")
        if access is None:
            return Failure("denied", ACCESS_ENDED)
        if self._audit.is_behind and not await self._commit():
            return Failure("busy", "Nothing ran: the audit log cannot be written. Retry later.")
        return access[0].snapshot, access[1].policy

    def _attempt(self, caller: Caller, policy: PolicySpec, trail: Trail) -> Attempt:
        return Attempt(caller, policy, trail, Broker(self.registry, self.turns, trail, caller, self._late_writes))

    def _worker(self, snapshot: Snapshot, policy: PolicySpec, caller: Caller) -> AbstractAsyncContextManager[Worker]:
        limits = PoolLimits(snapshot.worker_pool_size, snapshot.max_concurrent_executions)
        worker = self.pools.worker(snapshot.tenant_id, limits, caller.id, Shape(policy.engine, policy.memory_limit_mb))
        return _with_slot(worker, self._shared, snapshot) if self._shared else worker

    async def _carry_out(self, attempt: Attempt, work: Awaitable[Ending], *, keeps_reply: bool = False) -> Outcome:
        with attempt.broker.watch:
            try:
                ending = await self._watched(attempt, work)
            except BaseException:
                attempt.close(_CANCELLED)
                raise
            if isinstance(ending, Pause):
                return await asyncio.shield(spawn(self._pause(attempt, ending, keeps_reply)))
            return await self._finish(attempt, ending, keeps_reply)

    async def _watched(self, attempt: Attempt, work: Awaitable[Ending]) -> Ending:
        ending: Ending = _CANCELLED

        def stop(message: str) -> None:
            nonlocal ending
            ending = Failure("cancelled", message)
            scope.cancel()

        try:
            with anyio.CancelScope() as scope, self._stopper.watch(attempt.trail.execution_id, attempt.caller, stop):
                ending = await work
        except Exception:
            logger.exception("Execution %s failed inside the platform", attempt.trail.execution_id)
            ending = Failure("sandbox_crashed", "The platform failed. Its log has the details.")
        finally:
            attempt.broker.close()
        return ending

    async def _pause(self, attempt: Attempt, pause: Pause, keeps_reply: bool) -> Outcome:
        journal = attempt.journal(pause)
        with suppress(DatabaseError):
            if await self._commit() and (outcome := await in_thread(store.pause)(journal)):
                return outcome
        return await self._finish(attempt, _NOT_PAUSED, keeps_reply)

    async def _finish(self, attempt: Attempt, ending: Returned | Failure, keeps_reply: bool) -> Outcome:
        outcome = attempt.outcome(ending)
        try:
            if keeps_reply:  # before the status, by which other resumes know to look for it
                with suppress(DatabaseError):
                    await in_thread(store.keep_reply)(attempt.caller.tenant_id, outcome)
        finally:
            attempt.close(ending)
        if await self._commit():
            return outcome
        withheld = Failure("busy", "The script ran, but its result is withheld: the audit log cannot be written.")
        return replace(outcome, ending=withheld)

    async def _over_rate(self, caller: Caller, policy: PolicySpec) -> Failure | None:
        if policy.executions_per_minute is None:
            return None
        limit = (RateLimitItemPerMinute(policy.executions_per_minute), str(caller.tenant_id), caller.id)
        wait_s = 0.0
        if self._shared:
            wait_s = await self._shared.count_execution(f"{caller.tenant_id}:{caller.id}", policy.executions_per_minute)
        if not wait_s:
            if self._rates.hit(*limit):
                return None
            wait_s = self._rates.get_window_stats(*limit).reset_time - time.time()
        message = (
            f"The limit is {policy.executions_per_minute} executions a minute. Retry in {max(1, round(wait_s))} s."
        )
        return Failure("rate_limited", f"{message} One script can make many calls.")

    async def _commit(self) -> bool:
        try:
            await self._audit.commit()
        except AuditUnavailable:
            return False
        return True

    async def _close(self) -> None:
        self._stopper.close()
        background: list[asyncio.Task[Any]] = [*self._resumes.values(), *filter(None, [self._upkeep])]
        for task in background:
            task.cancel()
        await asyncio.gather(*background, return_exceptions=True)
        if self._late_writes:
            _, unanswered = await asyncio.wait(self._late_writes, timeout=LATE_WRITE_GRACE_S)
            for write in unanswered:
                write.cancel()
            await asyncio.gather(*unanswered, return_exceptions=True)
        await self._audit.close()
        await asyncio.gather(self.pools.close(), self.registry.close(), self._lease.close())
        if self.link and self._shared:
            await self._shared.close()
            await self.link.close()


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


def _no_worker(error: Busy | SandboxUnavailable) -> Failure:
    if isinstance(error, Busy):
        return Failure("busy", str(error))
    return Failure("sandbox_crashed", f"The script was not run, as there is no sandbox: {error}.")
