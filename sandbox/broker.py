"""The only road to a tool: look up, validate, policy, audit, source, audit."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from django.db import DatabaseError

from sandbox.audit.payloads import MAX_KEPT_BYTES
from sandbox.audit.rows import CallRow
from sandbox.audit.trail import ENDED_FIRST, Trail
from sandbox.judge import Judge, read_arguments, target_of
from sandbox.nesting import is_too_deep
from sandbox.outcome import Failure
from sandbox.turns import BYTE_COST_S, CALL_COST_S, Turns
from sandbox.watching import ExecutionWatch
from sandbox.worker.protocol import MAX_NESTING
from tenants import tracing
from tenants.active import ActiveTenant
from tenants.callers import ACCESS_ENDED, Caller
from tenants.catalog.observing import observe
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import DISCOVERY_TOOLS, CatalogView
from tenants.effects import Effect
from tenants.registry import Registry
from tenants.sources.base import CallError, ToolCall

logger = logging.getLogger(__name__)

MAX_PARALLEL_CALLS = 32
LATE_WRITE_WAIT_S = 300  # how long the outcome of a write is awaited after its execution has ended
MAX_HELD_CALLS = 200
MAX_HELD_BYTES = 256 * 2**10  # of one call's arguments

_UNREAD = object()
_NEVER_ANSWERED = CallError("upstream_unavailable", "The tool never answered.", in_doubt=True)
_STATUSES = {"unknown_tool": "invalid", "invalid_arguments": "invalid", "denied": "denied", "call_limit": "denied"}


class Held(NamedTuple):
    """A call that waits for an approval."""

    row: CallRow
    arguments_json: bytes
    target: str


Answer = Callable[[bytes | Failure | Held], None]


class _Call(msgspec.Struct, eq=False):
    row: CallRow
    name: str
    arguments_json: bytes
    answer: Answer
    approved_target: str | None = None
    arguments: Any = _UNREAD  # or the CallError that reading them gave
    is_sent_write: bool = False


class Broker:
    """Carries one execution's calls. Each gets exactly one audit row, whatever becomes of it."""

    def __init__(
        self, registry: Registry, turns: Turns, trail: Trail, caller: Caller, late_writes: set[asyncio.Task[None]]
    ) -> None:
        self.writes: list[CallRow] = []  # those that were sent
        self.held: dict[int, Held] = {}  # by number
        self.watch = ExecutionWatch(caller, trail.row)
        self._registry = registry
        self._turns = turns
        self._trail = trail
        self._caller = caller
        self._late_writes = late_writes
        self._judge = Judge(caller, turns)
        self._loop = asyncio.get_running_loop()
        self._under_way: dict[_Call, asyncio.Task[None]] = {}
        self._queued: deque[_Call] = deque()

    def submit(self, name: str, arguments_json: bytes, answer: Answer) -> None:
        """Start a call. `answer` gets its result as JSON, its Failure or its Held, unless the execution has ended."""
        call = _Call(self._trail.open_call(name), name, arguments_json, answer)
        if len(arguments_json) <= MAX_KEPT_BYTES:  # at once, so that even a call that never starts has them in its row
            self._read(call)
        self._start(call)

    def release(self, number: int, refusal: str | None, answer: Answer) -> None:
        """Go on with a held call: with its approval, under the policy as it is now, or else to its `refusal`."""
        row, arguments_json, target = self.held.pop(number)
        if refusal:
            self._trail.close_call(row, "denied", failure := Failure("denied", refusal))
            answer(failure)
        else:
            self._trail.release_call(row)
            self._start(_Call(row, row.tool, arguments_json, answer, target, read_arguments(arguments_json)))

    def refuse(self, name: str, code: str, message: str) -> Failure:
        """Audit a call that goes nowhere."""
        failure = Failure(code, message)
        self._trail.close_call(self._trail.open_call(name), _STATUSES.get(code, "invalid"), failure)
        return failure

    def drop_held(self) -> None:
        while self.held:
            self._trail.close_call(self.held.popitem()[1].row, "error", ENDED_FIRST)

    def close(self) -> None:
        """Drop the open calls, except writes already sent: those run on, and their rows get the outcome."""
        while self._queued:
            self._trail.close_call(self._queued.popleft().row, "error", ENDED_FIRST)
        while self._under_way:
            call, task = self._under_way.popitem()
            if call.is_sent_write:
                self._await_late(task)
            else:
                task.cancel()
                self._trail.close_call(call.row, "error", ENDED_FIRST)

    async def take_turn(self) -> None:
        await self._turns.take(self._caller.tenant_id, CALL_COST_S)

    def _read(self, call: _Call) -> None:
        try:
            call.arguments = read_arguments(call.arguments_json)
        except CallError as error:
            call.arguments = error
        else:
            self._trail.note_arguments(call.row, msgspec.json.encode(call.arguments))

    def _start(self, call: _Call) -> None:
        if len(self._under_way) < MAX_PARALLEL_CALLS:
            self._under_way[call] = self._loop.create_task(self._carry(call))
        else:
            self._queued.append(call)

    async def _carry(self, call: _Call) -> None:
        tracing.current.set(self.watch.work)  # calls start in a worker's callbacks, which inherit no context
        outcome: bytes | Held | CallError = _NEVER_ANSWERED
        try:
            outcome = await self._make(call)
        except CallError as error:
            outcome = error
        except Exception:
            logger.exception("A call failed inside the broker")
            message = "The call failed inside the platform. Its log has the details."
            outcome = CallError("tool_error", message, in_doubt=True)
        finally:
            self._settle(call, outcome)

    async def _make(self, call: _Call) -> bytes | Held:
        caller, row = self._caller, call.row
        await self._turns.take(caller.tenant_id, CALL_COST_S + len(call.arguments_json) * BYTE_COST_S)
        if call.arguments is _UNREAD:
            self._read(call)
        if isinstance(call.arguments, CallError):
            raise call.arguments
        if self._judge.must_rest:
            await self._judge.rest()
        tenant, view = await self._access()
        if call.name in DISCOVERY_TOOLS:
            row.effect = Effect.READ.value
            return msgspec.json.encode(await view.discover(call.name, call.arguments))
        tool, must_wait = self._judge.judge(view, row, call.name, call.arguments, call.approved_target)
        if tool.effect is not Effect.READ and not must_wait:
            if not await self._trail.commit_before_sending(row):
                raise CallError("upstream_unavailable", "The call was not sent: the audit log cannot be written.")
            tenant, latest = await self._access()  # the commit may have waited long for the database
            if latest is not view:
                tool, must_wait = self._judge.judge(latest, row, call.name, call.arguments, call.approved_target)
        connection = tenant.connection(tool.source, caller)  # first: nobody is asked about a call that cannot be sent
        if must_wait:
            return self._hold(call, tool)
        if tool.effect is not Effect.READ:
            call.is_sent_write = True
            self.writes.append(row)
        request = ToolCall(tool.own_name, tool.input_schema, tool.route, tool.effect, call.arguments, caller)
        result = await self.watch.call(row, connection.call(request))
        if len(result) > MAX_KEPT_BYTES:  # a smaller one is within a call's own cost
            self._turns.charge(caller.tenant_id, len(result) * BYTE_COST_S)
        if is_too_deep(result):
            raise CallError("too_large", f"The tool ran, but its result nests over {MAX_NESTING} deep.", in_doubt=True)
        observe(tool, result)
        return result

    def _settle(self, call: _Call, outcome: bytes | Held | CallError) -> None:
        is_awaited = self._under_way.pop(call, None) is not None
        if not (is_awaited or call.is_sent_write):
            return  # `close` has dropped it
        if self._queued:
            self._start(self._queued.popleft())
        answer = self._close_failed(call, outcome) if isinstance(outcome, CallError) else outcome
        try:
            if is_awaited:
                call.answer(answer)
        finally:
            if isinstance(answer, bytes):  # last, so that the script runs on while its result is redacted and hashed
                self._trail.close_call(call.row, "ok", answer)

    def _close_failed(self, call: _Call, error: CallError) -> Failure:
        if error.code == "authorization_required":  # if it was sent at all, the source refused it unread
            self.writes = [write for write in self.writes if write is not call.row]
        in_doubt = error.in_doubt and call.is_sent_write
        failure = Failure(error.code, error.message + (" The write may have taken effect." if in_doubt else ""))
        self._trail.close_call(call.row, "unknown" if in_doubt else _STATUSES.get(error.code, "error"), failure)
        return failure

    def _hold(self, call: _Call, tool: CatalogTool) -> Held:
        row, arguments_json = call.row, msgspec.json.encode(call.arguments)
        if len(arguments_json) > MAX_HELD_BYTES or len(self.held) >= MAX_HELD_CALLS:
            limits = f"{MAX_HELD_CALLS} calls at once, with {MAX_HELD_BYTES >> 10} KiB of arguments each"
            raise CallError("too_large", f"{row.tool} needs an approval, and a person is asked about at most {limits}.")
        self.held[row.seq] = Held(row, arguments_json, target_of(tool))
        self._trail.hold_call(row)
        return self.held[row.seq]

    async def _access(self) -> tuple[ActiveTenant, CatalogView]:
        try:
            access = await self._registry.access(self._caller)
        except DatabaseError:
            raise CallError("upstream_unavailable", "The call was not sent: its policy cannot be read now.") from None
        if access is None:
            raise CallError("denied", ACCESS_ENDED)
        return access

    def _await_late(self, task: asyncio.Task[None]) -> None:
        deadline = self._loop.call_later(LATE_WRITE_WAIT_S, task.cancel)
        self._late_writes.add(task)
        task.add_done_callback(self._late_writes.discard)
        task.add_done_callback(lambda _: deadline.cancel())
