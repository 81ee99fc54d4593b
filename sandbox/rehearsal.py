"""Tries a policy on the tenant's recent calls, and runs nothing."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal, TypedDict
from uuid import UUID

import msgspec

from sandbox.audit.payloads import MAX_KEPT_BYTES
from sandbox.models import Call
from tenants.callers import Caller, Power
from tenants.effects import Effect
from tenants.rules import ArgumentsUnknown, PolicySpec

RECENT_CALLS = 2000
MAX_LISTED = 100
MAX_SECONDS = 2
_COLUMNS = (
    *("tool", "effect", "verdict", "caller", "caller_name", "execution__caller_role"),
    *("arguments", "arguments_size", "arguments_sha256"),
)


class Difference(TypedDict):
    call: UUID
    execution: UUID
    tool: str
    caller_name: str
    arguments: str  # JSON, as the audit log keeps it
    was: str
    would_be: Literal["allow", "approve", "deny", "undecidable"]
    rule: str


class Rehearsal(TypedDict):
    calls: int
    different: int
    undecidable: int
    examples: list[Difference]  # newest first, and the undecidable ones last


def rehearse(caller: Caller, policy: PolicySpec, effects: Mapping[str, Effect], *, is_new: bool) -> Rehearsal:
    """On the calls made under a policy of this name, or on all if it is new. `effects` has each tool's present one."""
    caller.require(Power.ADMINISTER, "rehearse a policy")
    recent = Call.objects.filter(tenant=caller.tenant_id).order_by("-id").values("id")[:RECENT_CALLS]
    calls = Call.objects.filter(pk__in=recent).exclude(verdict="").select_related("execution").order_by("-id")
    calls = calls if is_new else calls.filter(execution__policy=policy.name)
    report: Rehearsal = {"calls": 0, "different": 0, "undecidable": 0, "examples": []}
    deadline = time.monotonic() + MAX_SECONDS
    for call in calls.only(*_COLUMNS):
        if time.monotonic() > deadline:
            break
        report["calls"] += 1
        difference = _decide_again(caller, policy, effects.get(call.tool) or Effect(call.effect), call)
        if difference["would_be"] != difference["was"]:
            report["undecidable" if difference["would_be"] == "undecidable" else "different"] += 1
            report["examples"].append(difference)
    report["examples"].sort(key=lambda difference: difference["would_be"] == "undecidable")
    del report["examples"][MAX_LISTED:]
    return report


def _decide_again(asker: Caller, policy: PolicySpec, effect: Effect, call: Call) -> Difference:
    is_exact = call.arguments_sha256 and call.arguments_size <= MAX_KEPT_BYTES
    arguments = msgspec.json.decode(call.arguments) if is_exact else None
    caller = Caller(asker.tenant_id, asker.tenant, call.caller, call.caller_name, call.execution.caller_role, "")
    difference: Difference = {
        "call": call.pk,
        "execution": call.execution_id,
        "tool": call.tool,
        "caller_name": call.caller_name,
        "arguments": call.arguments,
        "was": call.verdict,
        "would_be": "undecidable",
        "rule": "",
    }
    with suppress(ArgumentsUnknown):
        decision = policy.decide_call(call.tool, effect, arguments if isinstance(arguments, dict) else None, caller)
        difference["would_be"], difference["rule"] = decision.action, decision.rule
    return difference
