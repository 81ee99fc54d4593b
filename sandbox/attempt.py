"""One stretch of an execution in this process: from its start or its resume, to its end or its next pause."""

import asyncio
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from sandbox.approvals.journal import Journal, Pause
from sandbox.attachments import lift_attachments
from sandbox.audit.trail import Trail
from sandbox.broker import Answer, Broker, Held
from sandbox.outcome import Failure, Outcome
from sandbox.run import Ending
from sandbox.worker.protocol import Returned
from sandbox.worker.reply import render
from tenants.callers import OPERATOR, Caller
from tenants.catalog.view import MAX_REPLY_CHARS
from tenants.rules import PolicySpec


class Attempt:
    def __init__(self, caller: Caller, policy: PolicySpec, trail: Trail, broker: Broker) -> None:
        self.caller = caller
        self.policy = policy
        self.trail = trail
        self.broker = broker
        self.console: list[str] = []
        self._attachments: list[dict[str, Any]] = []

    def restore(self, journal: Journal) -> None:
        self.console = journal.console
        self.broker.writes = journal.writes
        self.broker.held = {held.row.seq: held for held in journal.held}

    def journal(self, pause: Pause) -> Journal:
        chosen = self.caller.policy if self.caller.has_chosen_policy or self.caller.role == OPERATOR else None
        held = [self.broker.held[number] for number in sorted(self.broker.held)]
        trail = self.trail.save("\n".join(self.console))
        return Journal(pause.recording, trail, held, self.broker.writes, self.console, chosen)

    def outcome(self, ending: Returned | Failure) -> Outcome:
        writes = [copy(row) for row in self.broker.writes]  # as of now: every resume must give the same reply
        return Outcome(self.trail.execution_id, ending, "\n".join(self.console), writes, self._attachments)

    def close(self, ending: Returned | Failure) -> None:
        self.broker.drop_held()
        self.trail.close(ending, "\n".join(self.console))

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
