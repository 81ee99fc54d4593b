"""A policy as the broker applies it: immutable, and free of the database."""

import fnmatch
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import msgspec

from tenants.callers import Caller
from tenants.conditions import CALLER_FIELDS, Budget, Condition, ConditionError, compile_condition
from tenants.effects import Effect

Action = Literal["allow", "approve", "deny"]
_STRICTNESS = {"allow": 0, "approve": 1, "deny": 2}


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    tools: str | tuple[str, ...]
    action: Action
    when: str | None = None

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.tools,) if isinstance(self.tools, str) else self.tools

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.patterns)))

    def matches(self, tool: str) -> bool:
        return self._pattern.match(tool) is not None

    @cached_property
    def condition(self) -> Condition | None:
        return None if self.when is None else compile_condition(self.when)

    @cached_property
    def by_effect(self) -> dict[str, bool] | None:
        """Whether it applies to a tool of each effect, unless that depends on the call."""
        try:
            return self.condition.by_effect if self.condition else dict.fromkeys(Effect, True)
        except ConditionError:
            return None  # it was saved under laxer checks, and now denies each call

    def __str__(self) -> str:
        return f"{self.action} {', '.join(self.patterns)}" + (f" when {self.when}" if self.when else "")


class Decision(NamedTuple):
    action: Action
    rule: str  # what decided, for the audit log
    reason: str = ""  # for the model

    @property
    def allowed(self) -> bool:
        """Perhaps only with an approval."""
        return self.action != "deny"


NO_MATCH = Decision("allow", "")
DESTRUCTIVE = Decision("deny", "allow_destructive", "it is destructive, and the policy allows no destructive tools")


class ArgumentsUnknown(Exception):
    """A condition needs arguments that were not given."""


class _Call(NamedTuple):
    variables: dict[str, Any]
    budget: Budget


@dataclass(frozen=True)
class PolicySpec:
    """Its limits are within the operator's ceilings."""

    name: str
    engine: str
    memory_limit_mb: int
    timeout_ms: int
    max_tool_calls: int
    allow_destructive: bool
    always_visible: tuple[str, ...]
    search_description: str
    executions_per_minute: int | None
    rules: tuple[Rule, ...]
    operator_rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        """Compiles the rules in the thread that loads them. The first call would do it on the event loop."""
        for rule in (*self.rules, *self.operator_rules):
            _ = rule.matches(""), rule.by_effect

    @cached_property
    def may_hold_calls(self) -> bool:
        return any(rule.action == "approve" for rule in (*self.rules, *self.operator_rules))

    @cached_property
    def has_conditions(self) -> bool:
        return any(rule.by_effect is None for rule in (*self.rules, *self.operator_rules))

    def decide(self, tool: str, effect: Effect) -> Decision:
        """The best that any call of the tool can hope for. A tool that is denied here is hidden."""
        return self._decide(tool, effect, None)

    def decide_call(self, tool: str, effect: Effect, arguments: dict[str, Any] | None, caller: Caller) -> Decision:
        """Raises ArgumentsUnknown if `arguments` is None, and they matter."""
        who = {field: getattr(caller, field) for field in CALLER_FIELDS}
        variables = {"args": arguments, "tool": tool, "effect": effect.value, "caller": who}
        return self._decide(tool, effect, _Call(variables, Budget()))

    def _decide(self, tool: str, effect: Effect, call: _Call | None) -> Decision:
        """The operator's rules and the tenant's decide apart, and the stricter holds."""
        operators = _first_match("operator rules", self.operator_rules, tool, effect, call, True)
        if not operators.allowed:
            return operators
        may_allow = effect is not Effect.DESTRUCTIVE or self.allow_destructive
        own = _first_match("rules", self.rules, tool, effect, call, may_allow)
        return operators if _strictness(operators) > _strictness(own) else own


def _strictness(decision: Decision) -> int:
    return _STRICTNESS[decision.action]


def _first_match(
    owner: str, rules: tuple[Rule, ...], tool: str, effect: Effect, call: _Call | None, may_allow: bool
) -> Decision:
    possible: list[Decision] = []  # without a call, every rule that some call could meet first
    for index, rule in enumerate(rules):
        if not rule.matches(tool) or (rule.by_effect and not rule.by_effect[effect]):
            continue
        label = f"{owner}[{index}]: {rule}"
        try:
            if call and not rule.by_effect and not _holds(rule, call):
                continue
        except ConditionError as error:
            return Decision("deny", label, f"the condition of {label} cannot be evaluated, as {error}")
        if rule.action == "deny":
            possible.append(Decision("deny", label, f"the policy denies it ({label})"))
        else:
            possible.append(Decision(rule.action, label) if rule.action == "approve" or may_allow else DESTRUCTIVE)
        if call or rule.by_effect:
            break
    else:
        possible.append(NO_MATCH if may_allow else DESTRUCTIVE)
    return min(reversed(possible), key=_strictness)


def _holds(rule: Rule, call: _Call) -> bool:
    assert rule.condition
    if call.variables["args"] is not None:
        return rule.condition.holds(call.variables, call.budget)
    if "args" in rule.condition.variables:
        raise ArgumentsUnknown
    return rule.condition.holds(call.variables | {"args": {}}, call.budget)
