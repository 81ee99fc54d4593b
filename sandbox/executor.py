"""Runs scripts and direct calls, for every interface alike. There is one Executor in a process."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import msgspec
from django.conf import settings
from django.db import DatabaseError

from sandbox.admission import Admission, no_worker
from sandbox.approvals import store
from sandbox.approvals.replay import ResumedRun
from sandbox.attempt import Attempt
from sandbox.audit.recovery import Lease
from sandbox.audit.trail import Trail
from sandbox.audit.writer import AuditWriter
from sandbox.broker import Broker
from sandbox.outcome import Failure, Outcome
from sandbox.pool.errors import Busy, SandboxUnavailable
from sandbox.pool.pools import Pools
from sandbox.run import Ending, ScriptRun
from sandbox.stopping import Stopper
from sandbox.turns import Turns
from sandbox.upkeep import keep_up
from sandbox.watching import within
from tenants import tracing
from tenants.callers import Caller
from tenants.catalog.view import MAX_REPLY_CHARS
from tenants.database import in_thread
from tenants.registry import Registry
from tenants.rules import PolicySpec
from tenants.snapshot import Snapshot
from tenants.tasks import spawn

if TYPE_CHECKING:
    from sandbox.cluster.link import Link

EXECUTOR = "codemode.executor"  # a view finds the server's own under this key of `request.scope`
MAX_SCRIPT_CHARS = 100_000
LATE_WRITE_GRACE_S = 10
RESUME_POLL_S = 0.05

Listener = Callable[[str], None] | None

_TOO_LONG = Failure(
    "too_large", f"A script may have {MAX_SCRIPT_CHARS:,} characters. Fetch data with tools; do not paste it in."
)


class Executor:
    def __init__(self, is_server: bool) -> None:
        self.registry = Registry(keeps_sources_synced=is_server)
        self.pools = Pools(settings.CODEMODE_MAX_WORKERS, settings.CODEMODE_WORKER_MEMORY_MB << 20)
        self.audit = AuditWriter()
        self.turns = Turns(self.audit.is_committing)
        self.link: Link | None = None  # to the other nodes
        self._admission = Admission(self.registry, self.pools, self.audit)
        self._stopper = Stopper(self.registry)
        self._upkeep = spawn(keep_up()) if is_server else None
        self._lease = Lease()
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
                async with self._admission.worker(snapshot, attempt.policy, caller) as worker:
                    run = ScriptRun(worker, attempt.broker, attempt.policy, attempt.console, on_call)
                    return await run.run(script, reply_chars)
            except (Busy, SandboxUnavailable) as error:
                return no_worker(error)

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
        self._admission.shared = SharedLimits(self.link)
        await self.link.start()

    async def _start(
        self, caller: Caller, script: str | None, work: Callable[[Snapshot, Attempt], Awaitable[Ending]]
    ) -> Outcome:
        admitted = await self._admission.admit(caller)
        if isinstance(admitted, Failure):
            return Outcome(None, admitted)
        snapshot, policy = admitted
        attempt = self._attempt(caller, policy, Trail.begin(self.audit, self._lease.process_id, caller, script))

        async def within_rate() -> Ending:
            return await self._admission.over_rate(caller, policy) or await work(snapshot, attempt)

        return await attempt.carry_out(within_rate())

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
            return Outcome(str(execution_id), no_worker(error))

    async def _claim_and_go_on(self, caller: Caller, resumable: store.Resumable) -> Outcome | None:
        _, journal, refusals = resumable
        if journal.chosen_policy:
            caller = replace(caller, policy=journal.chosen_policy, has_chosen_policy=True)
        admitted = await self._admission.admit(caller)
        if isinstance(admitted, Failure):
            return Outcome(None, admitted)
        snapshot, policy = admitted
        async with AsyncExitStack() as stack:
            # The worker comes first: when there is none to be had, the execution stays resumable.
            if journal.recording:
                worker = await stack.enter_async_context(self._admission.worker(snapshot, policy, caller))
            if not await in_thread(store.claim)(resumable, self._lease.process_id):
                return None
            trail = Trail.resume(self.audit, self._lease.process_id, journal.trail, (one.row for one in journal.held))
            attempt = self._attempt(caller, policy, trail)
            attempt.restore(journal)
            if journal.recording:
                run = ResumedRun(worker, attempt.broker, policy, attempt.console, None)
                return await attempt.carry_out(run.resume(journal.recording, refusals))
            return await attempt.carry_out(attempt.resume_call(refusals))

    def _attempt(self, caller: Caller, policy: PolicySpec, trail: Trail) -> Attempt:
        broker = Broker(self.registry, self.turns, trail, caller, self._late_writes)
        return Attempt(caller, policy, trail, broker, self._stopper)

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
        await self.audit.close()
        await asyncio.gather(self.pools.close(), self.registry.close(), self._lease.close())
        if self.link and self._admission.shared:
            await self._admission.shared.close()
            await self.link.close()
