"""What a policy makes of tools, in the words of its form. The console reads decisions only here."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tenants.catalog.catalog import Catalog
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import CatalogView
from tenants.rules import DESTRUCTIVE, PolicySpec
from tenants.snapshot import Snapshot


def runnable(policy: PolicySpec, snapshot: Snapshot) -> dict[str, CatalogTool]:
    """The snapshot has this worked out already, unless the policy was saved a moment ago."""
    view = snapshot.views.get(policy.name)
    return (view if view and view.policy == policy else CatalogView(snapshot.catalog, policy)).tools


class Verdict(NamedTuple):
    allowed: bool
    rule: int | None  # the index of the rule that decided
    reason: str
    cure: str = ""


def judge(policy: PolicySpec, tool: CatalogTool) -> Verdict:
    decision = policy.decide(tool.name, tool.effect)
    if decision is DESTRUCTIVE and tool.effect_is_assumed:
        cure = f"Correct the effects on source {tool.source} or on each tool, or allow destructive tools."
        return Verdict(False, None, "Declares no effect, so counts as destructive", cure)
    if decision is DESTRUCTIVE:
        return Verdict(False, None, "Destructive", "Allow destructive tools, or correct the tool's effect.")
    found = re.match(r"rules\[(\d+)\]", decision.rule)
    if found is None:
        return Verdict(decision.allowed, None, decision.reason or "No rule matches")
    index = int(found[1])
    cure = "" if decision.allowed else "Remove the rule, or put one that allows before it."
    return Verdict(decision.allowed, index, f"Rule {index + 1} says {policy.rules[index].action}", cure)


@dataclass
class Survey:
    """A whole catalog under one policy."""

    allowed: list[tuple[str, list[CatalogTool]]]  # by source
    hidden: dict[Verdict, list[CatalogTool]]
    decided_by_rule: Counter[int | None]
    not_listable: list[str]  # named in always_visible, but unknown or hidden

    @property
    def allowed_count(self) -> int:
        return sum(len(tools) for _, tools in self.allowed)

    @property
    def hidden_count(self) -> int:
        return sum(map(len, self.hidden.values()))

    @property
    def total(self) -> int:
        return self.allowed_count + self.hidden_count


def survey(policy: PolicySpec, catalog: Catalog) -> Survey:
    allowed: dict[str, list[CatalogTool]] = defaultdict(list)
    hidden: dict[Verdict, list[CatalogTool]] = defaultdict(list)
    by_rule: Counter[int | None] = Counter()
    for tool in catalog.tools.values():
        verdict = judge(policy, tool)
        (allowed[tool.source] if verdict.allowed else hidden[verdict]).append(tool)
        by_rule[verdict.rule] += 1
    names = {tool.name for tools in allowed.values() for tool in tools}
    not_listable = [name for name in policy.always_visible if name not in names]
    largest_first = dict(sorted(hidden.items(), key=lambda group: -len(group[1])))
    return Survey(list(allowed.items()), largest_first, by_rule, not_listable)
