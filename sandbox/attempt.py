"""One stretch of an execution in this process: from its start or its resume, to its end or its next pause."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import anyio
from django.db import DatabaseError

from sandbox.approvals import store
from sandbox.approvals.journal import Journal, Pause
from sandbox.attachments import lift_attachments
from sandbox.audit.trail import Trail
from sandbox.broker import Answer, Broker, Held
from sandbox.outcome import Failure, Outcome
from sandbox.run import Ending
from sandbox.stopping import Stopper
from sandbox.worker.protocol import Returned
from sandbox.worker.reply import render
from tenants.callers import OPERATOR, Caller
from tenants.catalog.view import MAX_REPLY_CHARS
from tenants.database import in_thread
from tenants.rules import PolicySpec
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

_CANCELLED = Failure("cancelled", "The client disconnected or cancelled, or the server stopped.")
_NOT_PAUSED = Failure(
    "busy",
    "A call needs an approval and was not sent. The request could not be stored: "
    f"either {store.MAX_PAUSED:,} of this tenant's scripts wait already, or the database failed.",
)
_WITHHELD = Failure("busy", "The script ran, but its result is withheld: the audit log cannot be written.")


class Attempt:
    def __init__(self, caller: Caller, policy: PolicySpec, trail: Trail, broker: Broker, stopper: Stopper) -> None:
        self.policy = policy
        self.trail = trail
        self.broker = broker
        self.console: list[str] = []
        self._caller = caller
        self._stopper = stopper
        self._attachments: list[dict[str, Any]] = []
        self._is_resumed = False

    def restore(self, journal: Journal) -> None:
        self._is_resumed = True
        self.console = journal.console
        self.broker.writes = journal.writes
        self.broker.held = {held.row.seq: held for held in journal.held}

    async def carry_out(self, work: Awaitable[Ending]) -> Outcome:
        """Returns once the audit log has how `work` ended."""
        with self.broker.watch:
            try:
                ending = await self._until_stopped(work)
            except BaseException:
                self._close(_CANCELLED)
                raise
            if isinstance(ending, Pause):
                return await asyncio.shield(spawn(self._pause(ending)))
            return await self._finish(ending)

    async def call(self, name: str, arguments_json: bytes) -> Ending:
        """One call without a script."""
        return await self._answer_to(partial(self.broker.submit, name, arguments_json))

    async def resume_call(self, refusals: dict[int, str | None]) -> Ending:
        return await self._answer_to(partial(self.broker.release, *refusals.popitem()))

    async def _answer_to(self, start: Callable[[Answer], None]) -> Ending:
        answers: asyncio.Queue[bytes | Failure | Held] = asyncio.Queue()
        start(answers.put_nowait)
        try:
            async with asyncio.timeout(self.policy.timeout_ms / 1000):
                answer = await answers.get()
        except TimeoutError:
            return Failure("timeout", f"The tool did not answer within the limit of {self.policy.timeout_ms} ms.")
        if isinstance(answer, Held):
            return Pause(None)
        if isinstance(answer, Failure):
            return answer
        answer, self._attachments = lift_attachments(answer)
        return render(answer, MAX_REPLY_CHARS)

    async def _until_stopped(self, work: Awaitable[Ending]) -> Ending:
        ending: Ending = _CANCELLED

        def stop(message: str) -> None:
            nonlocal ending
            ending = Failure("cancelled", message)
            scope.cancel()

        try:
            with anyio.CancelScope() as scope, self._stopper.watch(self.trail.execution_id, self._caller, stop):
                ending = await work
        except Exception:
            logger.exception("Execution %s failed inside the platform", self.trail.execution_id)
            ending = Failure("sandbox_crashed", "The platform failed. Its log has the details.")
        finally:
            self.broker.close()
        return ending

    async def _pause(self, pause: Pause) -> Outcome:
        caller = self._caller
        chosen = caller.policy if caller.has_chosen_policy or caller.role == OPERATOR else None
        held = [self.broker.held[number] for number in sorted(self.broker.held)]
        trail = self.trail.save("\n".join(self.console))
        journal = Journal(pause.recording, trail, held, self.broker.writes, self.console, chosen)
        with suppress(DatabaseError):
            if await self.trail.commit() and (outcome := await in_thread(store.pause)(journal)):
                return outcome
        return await self._finish(_NOT_PAUSED)

    async def _finish(self, ending: Returned | Failure) -> Outcome:
        writes = [copy(row) for row in self.broker.writes]  # as of now: every resume must give the same reply
        outcome = Outcome(self.trail.execution_id, ending, "\n".join(self.console), writes, self._attachments)
        try:
            if self._is_resumed:  # before the status, by which other resumes know to look for the reply
                with suppress(DatabaseError):
                    await in_thread(store.keep_reply)(self._caller.tenant_id, outcome)
        finally:
            self._close(ending)
        return outcome if await self.trail.commit() else replace(outcome, ending=_WITHHELD)

    def _close(self, ending: Returned | Failure) -> None:
        self.broker.drop_held()
        self.trail.close(ending, "\n".join(self.console))
