"""The only road to a tool: look up, validate, policy, audit, source, audit."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec
from django.db import DatabaseError

from sandbox.audit.payloads import MAX_KEPT_BYTES
from sandbox.audit.rows import CallRow
from sandbox.audit.trail import Trail
from sandbox.audit.writer import AuditUnavailable
from sandbox.nesting import is_too_deep
from sandbox.outcome import Failure
from sandbox.turns import BYTE_COST_S, CALL_COST_S, Turns
from sandbox.watching import CallWatch, ExecutionWatch
from sandbox.worker.protocol import MAX_NESTING, MAX_PAYLOAD_BYTES
from tenants.callers import ACCESS_ENDED, Caller
from tenants.catalog.observing import observe
from tenants.catalog.signatures import arguments_type
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import DISCOVERY_TOOLS, CatalogView
from tenants.effects import Effect
from tenants.registry import ActiveTenant, Registry
from tenants.sources.base import CallError, ToolCall

logger = logging.getLogger(__name__)

MAX_PARALLEL_CALLS = 32
LATE_WRITE_WAIT_S = 300  # how long the outcome of a write is awaited after its execution has ended
MAX_SIGNATURE_CHARS = 1500
REST_AFTER_S = 0.005  # of judging
MAX_HELD_CALLS = 200
MAX_HELD_BYTES = 256 * 2**10  # of one call's arguments

_UNREAD = object()
_ENDED_FIRST = Failure("cancelled", "The execution ended first.")


class Held(NamedTuple):
    """A call that waits for an approval."""

    row: CallRow
    arguments_json: bytes
    target: str


class _NeedsApproval(Exception):
    def __init__(self, held: Held) -> None:
        self.held = held


Answer = Callable[[bytes | Failure | Held], None]


class Broker:
    """Carries one execution's calls. Each gets exactly one audit row, whatever becomes of it."""

    def __init__(
        self, registry: Registry, turns: Turns, trail: Trail, caller: Caller, late_writes: set[asyncio.Task[bytes]]
    ) -> None:
        self.writes: list[CallRow] = []  # those that were sent
        self.held: dict[int, Held] = {}  # by number
        self.watch = ExecutionWatch(caller, trail.row)
        self._approved: dict[int, str] = {}  # the target of each
        self._judged_s = 0.0
        self._resting = asyncio.Lock()
        self._registry = registry
        self._turns = turns
        self._trail = trail
        self._caller = caller
        self._late_writes = late_writes
        self._slots = asyncio.Semaphore(MAX_PARALLEL_CALLS)
        self._open: dict[asyncio.Task[bytes], CallRow] = {}
        self._sent_writes: set[int] = set()

    def submit(self, name: str, arguments_json: bytes, answer: Answer) -> None:
        """Start a call. `answer` gets its result as JSON, its Failure or its Held, unless the execution has ended."""
        row = self._trail.open_call(name)
        # Small arguments are read at once, so that even a call that never starts has them in its row.
        arguments = self._read(row, arguments_json) if len(arguments_json) <= MAX_KEPT_BYTES else _UNREAD
        self._start(row, name, arguments_json, arguments, answer)

    def release(self, number: int, refusal: str | None, answer: Answer) -> None:
        """Go on with a held call: with its approval, under the policy as it is now, or else to its `refusal`."""
        row, arguments_json, target = self.held.pop(number)
        if refusal:
            self._trail.close_call(row, "denied", failure := Failure("denied", refusal))
            answer(failure)
        else:
            self._approved[number] = target
            self._trail.release_call(row)
            self._start(row, row.tool, arguments_json, _decode(arguments_json), answer)

    def drop_held(self) -> None:
        while self.held:
            self._trail.close_call(self.held.popitem()[1].row, "error", _ENDED_FIRST)

    def _start(self, row: CallRow, name: str, arguments_json: bytes, arguments: Any, answer: Answer) -> None:
        task = asyncio.create_task(self._carry(row, name, arguments_json, arguments, answer))
        self._open[task] = row
        task.add_done_callback(partial(self._settle, answer))

    def refuse(self, name: str, code: str, message: str) -> Failure:
        """Audit a call that goes nowhere."""
        failure = Failure(code, message)
        self._trail.close_call(self._trail.open_call(name), _STATUSES.get(code, "invalid"), failure)
        return failure

    async def take_turn(self, payload_bytes: int = 0) -> None:
        await self._turns.take(self._caller.tenant_id, CALL_COST_S + payload_bytes * BYTE_COST_S)

    def close(self) -> None:
        """Drop the open calls, except writes already sent: those run on, and their rows get the outcome."""
        for task, row in self._open.items():
            if task.done():
                self._record(task, row)
            elif row.seq in self._sent_writes:
                self._await_late(task, row)
            else:
                task.cancel()
                self._trail.close_call(row, "error", _ENDED_FIRST)
        self._open.clear()

    def _read(self, row: CallRow, arguments_json: bytes) -> Any | CallError:
        try:
            arguments = _decode(arguments_json)
        except CallError as error:
            return error
        self._trail.note_arguments(row, msgspec.json.encode(arguments))
        return arguments

    async def _carry(self, row: CallRow, name: str, arguments_json: bytes, arguments: Any, answer: Answer) -> bytes:
        """A result goes out from here, a turn of the loop sooner than `_settle` would send it."""
        result = await self._call(row, name, arguments_json, arguments)
        task: Any = asyncio.current_task()
        if task in self._open:
            self._trail.close_call(row, "ok", result)
            del self._open[task]
            answer(result)
        return result

    async def _call(self, row: CallRow, name: str, arguments_json: bytes, arguments: Any) -> bytes:
        async with self._slots:
            await self.take_turn(len(arguments_json))
            if arguments is _UNREAD:
                arguments = self._read(row, arguments_json)
            if isinstance(arguments, CallError):
                raise arguments
            if self._judged_s > REST_AFTER_S:
                await self._rest()
            tenant, view = await self._access()
            if name in DISCOVERY_TOOLS:
                row.effect = Effect.READ.value
                return msgspec.json.encode(await view.discover(name, arguments))
            tool = self._judge(tenant, view, row, name, arguments)
            if tool.effect is not Effect.READ:
                await self._commit_intent(row)
                tenant, latest = await self._access()  # the commit may have waited long for the database
                if latest is not view:
                    tool = self._judge(tenant, latest, row, name, arguments)
            connection = tenant.connection(tool.source, self._caller)
            if tool.effect is not Effect.READ:
                self._sent_writes.add(row.seq)
                self.writes.append(row)
            with CallWatch(self.watch, row):
                result = await connection.call(
                    ToolCall(tool.own_name, tool.input_schema, tool.route, tool.effect, arguments, self._caller)
                )
        self._turns.charge(self._caller.tenant_id, len(result) * BYTE_COST_S)
        if is_too_deep(result):
            raise CallError("too_large", f"The tool ran, but its result nests over {MAX_NESTING} deep.", in_doubt=True)
        observe(tool, result)
        return result

    async def _rest(self) -> None:
        """Conditions have a budget for each call, so parallel calls must not spend theirs in one stretch."""
        async with self._resting:
            if self._judged_s > REST_AFTER_S:
                await asyncio.sleep(self._judged_s)
                self._judged_s = 0

    def _judge(self, tenant: ActiveTenant, view: CatalogView, row: CallRow, name: str, arguments: Any) -> CatalogTool:
        tool = view.catalog.tools.get(name)
        if tool is None:
            raise view.unknown_tool(name)
        row.effect = tool.effect.value
        decision = view.decision(tool)
        # Refusing first keeps the schema of a hidden tool out of the message about bad arguments.
        if decision.allowed:
            _validate(tool, arguments)
            if view.policy.has_conditions:
                began = time.perf_counter()
                decision = view.policy.decide_call(name, tool.effect, arguments, self._caller)
                self._turns.charge(self._caller.tenant_id, spent_s := time.perf_counter() - began)
                self._judged_s += spent_s
        row.verdict, row.rule = decision.action, decision.rule
        if not decision.allowed:
            raise CallError("denied", f"{name} cannot be called: {decision.reason}. Do not retry; tell the user.")
        if row.seq in self._approved:
            if self._approved[row.seq] != _target(tool):
                raise CallError("denied", f"{name} has changed since its approval was asked for. Make the call anew.")
        elif decision.action == "approve":
            tenant.connection(tool.source, self._caller)  # nobody is asked about a call that could not be sent
            raise _NeedsApproval(self._hold(row, tool, msgspec.json.encode(arguments)))
        return tool

    def _hold(self, row: CallRow, tool: CatalogTool, arguments_json: bytes) -> Held:
        if len(arguments_json) > MAX_HELD_BYTES or len(self.held) >= MAX_HELD_CALLS:
            limits = f"{MAX_HELD_CALLS} calls at once, with {MAX_HELD_BYTES >> 10} KiB of arguments each"
            raise CallError("too_large", f"{row.tool} needs an approval, and a person is asked about at most {limits}.")
        self.held[row.seq] = Held(row, arguments_json, _target(tool))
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

    async def _commit_intent(self, row: CallRow) -> None:
        try:
            await self._trail.commit_before_sending(row)
        except AuditUnavailable:
            raise CallError("upstream_unavailable", "The call was not sent: the audit log cannot be written.") from None

    def _settle(self, answer: Answer, task: asyncio.Task[bytes]) -> None:
        if row := self._open.pop(task, None):
            answer(self._record(task, row))
        elif not task.cancelled():
            task.exception()  # close() has dealt with this call

    def _await_late(self, task: asyncio.Task[bytes], row: CallRow) -> None:
        deadline = asyncio.get_running_loop().call_later(LATE_WRITE_WAIT_S, task.cancel)

        def record(_: object) -> None:
            deadline.cancel()
            self._record(task, row)
            self._late_writes.discard(task)

        self._late_writes.add(task)
        task.add_done_callback(record)

    def _record(self, task: asyncio.Task[bytes], row: CallRow) -> bytes | Failure | Held:
        if not task.cancelled() and isinstance(need := task.exception(), _NeedsApproval):
            return need.held
        error = _error_of(task, self.watch)
        if error is None:
            self._trail.close_call(row, "ok", task.result())
            return task.result()
        if error.code == "authorization_required":  # if it was sent at all, the source refused it unread
            self.writes = [write for write in self.writes if write is not row]
        in_doubt = error.in_doubt and row.seq in self._sent_writes
        failure = Failure(error.code, error.message + (" The write may have taken effect." if in_doubt else ""))
        self._trail.close_call(row, "unknown" if in_doubt else _STATUSES.get(error.code, "error"), failure)
        return failure


_STATUSES = {"unknown_tool": "invalid", "invalid_arguments": "invalid", "denied": "denied", "call_limit": "denied"}


def _target(tool: CatalogTool) -> str:
    """What a tool's name stands for, which a sync can change while a call is held."""
    return f"{tool.effect.value} {tool.own_name} {tool.route_json}"


def _error_of(task: asyncio.Task[bytes], watch: ExecutionWatch) -> CallError | None:
    if task.cancelled():
        return CallError("upstream_unavailable", "The tool never answered.", in_doubt=True)
    error = task.exception()
    if error is None or isinstance(error, CallError):
        return error
    logger.error("A call failed inside the broker", exc_info=error, extra={"work": watch.work})
    return CallError("tool_error", "The call failed inside the platform. Its log has the details.", in_doubt=True)


def _decode(arguments_json: bytes) -> Any:
    if len(arguments_json) > MAX_PAYLOAD_BYTES:
        raise CallError("too_large", f"The arguments are over {MAX_PAYLOAD_BYTES >> 20} MiB. Send them in parts.")
    if is_too_deep(arguments_json):
        raise CallError("too_large", f"The arguments nest over {MAX_NESTING} deep.")
    try:
        return msgspec.json.decode(arguments_json)
    except (ValueError, RecursionError) as error:
        raise CallError("invalid_arguments", f"The arguments are not well-formed JSON: {error}.") from None


def _validate(tool: CatalogTool, arguments: Any) -> None:
    problems = tool.argument_problems(arguments) if isinstance(arguments, dict) else ["they must be one object"]
    if problems:
        expected = arguments_type(tool)[:MAX_SIGNATURE_CHARS]
        raise CallError(
            "invalid_arguments", f"Bad arguments for {tool.name}: {'; '.join(problems)}. Expected {expected}"
        )
