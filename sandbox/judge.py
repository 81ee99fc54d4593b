"""Whether a call may be made: its tool, its arguments and the policy."""

import asyncio
import time
from typing import Any

import msgspec

from sandbox.audit.rows import CallRow
from sandbox.nesting import is_too_deep
from sandbox.turns import Turns
from sandbox.worker.protocol import MAX_NESTING, MAX_PAYLOAD_BYTES
from tenants.callers import Caller
from tenants.catalog.signatures import arguments_type
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import CatalogView
from tenants.sources.base import CallError

MAX_SIGNATURE_CHARS = 1500
REST_AFTER_S = 0.005  # of evaluating conditions


class Judge:
    """Of one execution's calls."""

    def __init__(self, caller: Caller, turns: Turns) -> None:
        self.must_rest = False
        self._caller = caller
        self._turns = turns
        self._spent_s = 0.0
        self._resting = asyncio.Lock()

    def judge(
        self, view: CatalogView, row: CallRow, name: str, arguments: Any, approved_target: str | None
    ) -> tuple[CatalogTool, bool]:
        """The tool, and whether the call must wait for an approval. Notes the verdict in `row`. Raises CallError."""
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
                self._spend(time.perf_counter() - began)
        row.verdict, row.rule = decision.action, decision.rule
        if not decision.allowed:
            raise CallError("denied", f"{name} cannot be called: {decision.reason}. Do not retry; tell the user.")
        if approved_target is None:
            return tool, decision.action == "approve"
        if approved_target != target_of(tool):
            raise CallError("denied", f"{name} has changed since its approval was asked for. Make the call anew.")
        return tool, False

    async def rest(self) -> None:
        """Conditions have a budget for each call, so parallel calls must not spend theirs in one stretch."""
        async with self._resting:
            if self.must_rest:
                await asyncio.sleep(self._spent_s)
                self._spent_s, self.must_rest = 0, False

    def _spend(self, seconds: float) -> None:
        self._turns.charge(self._caller.tenant_id, seconds)
        self._spent_s += seconds
        self.must_rest = self._spent_s > REST_AFTER_S


def target_of(tool: CatalogTool) -> str:
    """What a tool's name stands for, which a sync can change while a call is held."""
    return f"{tool.effect.value} {tool.own_name} {tool.route_json}"


def read_arguments(arguments_json: bytes) -> Any:
    """Raises CallError."""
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
