"""A policy as the broker applies it: immutable, and free of the database."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import msgspec

from tenants.effects import Effect


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tools: str | tuple[str, ...]
    action: Literal["allow", "deny", "approve"]
    when: str | None = None

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.tools,) if isinstance(self.tools, str) else self.tools

    def matches(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.patterns)


class Decision(NamedTuple):
    allowed: bool
    rule: str  # what decided, for the audit log
    reason: str = ""


NO_MATCH = Decision(True, "")
DESTRUCTIVE = Decision(False, "allow_destructive", "it is destructive, and the policy allows no destructive tools")


@dataclass(frozen=True)
class PolicySpec:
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

    def decide(self, tool: str, effect: Effect) -> Decision:
        decision = NO_MATCH
        for index, rule in enumerate(self.rules):
            if rule.matches(tool):
                label = f"rules[{index}]: {rule.action} {', '.join(rule.patterns)}"
                if rule.action == "deny":
                    return Decision(False, label, f"the policy denies it ({label})")
                decision = Decision(True, label)
                break
        return DESTRUCTIVE if effect is Effect.DESTRUCTIVE and not self.allow_destructive else decision
