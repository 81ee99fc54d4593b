"""What a policy makes of tools, in the words of its form. The console reads decisions only here."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from tenants.catalog.catalog import Catalog
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import CatalogView
from tenants.rules import DESTRUCTIVE, PolicySpec, Rule
from tenants.snapshot import Snapshot


def runnable(policy: PolicySpec, snapshot: Snapshot) -> dict[str, CatalogTool]:
    """The snapshot has this worked out already, unless the policy was saved a moment ago."""
    view = snapshot.views.get(policy.name)
    return (view if view and view.policy == policy else CatalogView(snapshot.catalog, policy)).tools


class Standing(NamedTuple):
    title: str
    tone: str  # a CSS class
    can_run: bool


HIDDEN = Standing("Hidden", "cm-bad", False)
FORBIDDEN = Standing("Denied by the operator", "cm-bad", False)
HELD = Standing("Needs approval", "cm-warn", True)
CONDITIONAL = Standing("Depends on arguments or caller", "cm-info", True)
ALLOWED = Standing("Allowed", "cm-good", True)


class Verdict(NamedTuple):
    standing: Standing
    reason: str
    cure: str = ""
    rules: tuple[int, ...] = ()  # the indexes of the policy's own that have a say


def judge(policy: PolicySpec, tool: CatalogTool) -> Verdict:
    decision = policy.decide(tool.name, tool.effect)
    if decision is DESTRUCTIVE and tool.effect_is_assumed:
        cure = f"Correct the effects on source {tool.source} or on each tool, or ask for approval in a rule."
        return Verdict(HIDDEN, "Declares no effect, so counts as destructive", cure)
    if decision is DESTRUCTIVE:
        cure = "Ask for approval in a rule, allow destructive tools, or correct the tool's effect."
        return Verdict(HIDDEN, "Destructive", cure)
    operators, own = _met("The operator's rule", policy.operator_rules, tool), _met("Rule", policy.rules, tool)
    is_the_operators = decision.rule.startswith("operator")
    deciding, indexes = operators if is_the_operators else own, tuple(met.position for met in own)
    reason = deciding[-1].words if deciding else "No rule matches"
    if not decision.allowed and is_the_operators:
        return Verdict(FORBIDDEN, reason, "No policy can change that.")
    if not decision.allowed:
        return Verdict(HIDDEN, reason, "Remove the rule, or put one that allows before it.", indexes)
    if conditions := [met.words for met in (*operators, *own) if met.is_conditional]:
        floor = "Every call needs at least an approval." if decision.action == "approve" else ""
        return Verdict(CONDITIONAL, ". ".join(conditions), floor, indexes)
    return Verdict(HELD if decision.action == "approve" else ALLOWED, reason, rules=indexes)


class _Met(NamedTuple):
    position: int
    words: str
    is_conditional: bool


def _met(owner: str, rules: tuple[Rule, ...], tool: CatalogTool) -> list[_Met]:
    """The rules that a call of the tool can reach: those with a condition, up to the first that always applies."""
    met = []
    for index, rule in enumerate(rules):
        if rule.matches(tool.name) and (rule.by_effect is None or rule.by_effect[tool.effect]):
            words = f"{owner} {index + 1} says {rule.action}" + (f" when {rule.when}" if rule.when else "")
            met.append(_Met(index, words, rule.by_effect is None))
            if rule.by_effect:
                break
    return met


class Group(NamedTuple):
    label: str
    cure: str
    tools: list[CatalogTool]


@dataclass
class Survey:
    """A whole catalog under one policy."""

    groups: list[tuple[Standing, list[Group]]]
    allowed_count: int
    total: int
    decided_by_rule: Counter[int]
    not_listable: list[str]  # named in always_visible, but unknown or hidden


def survey(policy: PolicySpec, catalog: Catalog) -> Survey:
    found: dict[Standing, dict[tuple[str, str], list[CatalogTool]]] = {
        standing: defaultdict(list) for standing in (FORBIDDEN, HIDDEN, HELD, CONDITIONAL, ALLOWED)
    }
    by_rule: Counter[int] = Counter()
    names = set()
    for tool in catalog.tools.values():
        standing, reason, cure, rules = judge(policy, tool)
        found[standing][tool.source if standing is ALLOWED else reason, cure].append(tool)
        by_rule.update(rules)
        if standing.can_run:
            names.add(tool.name)
    groups = [
        (standing, sorted((Group(*key, tools) for key, tools in alike.items()), key=lambda group: -len(group.tools)))
        for standing, alike in found.items()
        if alike
    ]
    not_listable = [name for name in policy.always_visible if name not in names]
    return Survey(groups, len(names), len(catalog.tools), by_rule, not_listable)
