"""Points out what is valid in a tenant but may surprise its owner."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from fnmatch import filter as matching

from tenants.catalog.catalog import Catalog
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import CatalogView
from tenants.models import Guardrails, Policy, Source
from tenants.rules import DESTRUCTIVE, Decision, PolicySpec, Rule
from tenants.validation import some_of


def advise(catalog: Catalog, policies: Sequence[Policy]) -> Iterator[str]:
    if unusable := [name for name, tool in catalog.tools.items() if tool.schema_problem]:
        problem = catalog.tools[unusable[0]].schema_problem
        yield f"The schemas of {some_of(unusable)} are unusable ({problem}), so only their source checks arguments."
    for row in policies:
        policy = row.spec()
        for name in (*Guardrails.CEILINGS, "allow_destructive", "engine"):
            if getattr(row, name) not in (None, getattr(policy, name)):
                yield f"Policy {policy.name}: the operator's guardrails make {name} {getattr(policy, name)}."
        yield from _hidden_tools(catalog, policy)
        for index, rule in enumerate(policy.rules):
            for pattern in rule.patterns:
                if not matching(catalog.tools, pattern):
                    yield f"Policy {policy.name}: {pattern} in rules[{index}] matches no tool."
            for field in unknown_fields(catalog, rule):
                yield f"Policy {policy.name}: rules[{index}] reads args.{field}, which none of its tools declares."
        for name in sorted(set(policy.always_visible) - CatalogView(catalog, policy).always_visible.keys()):
            yield f"Policy {policy.name}: {name} in always_visible is not a tool that the policy lets run."


def unknown_fields(catalog: Catalog, rule: Rule) -> list[str]:
    fields = rule.condition.fields if rule.condition else None
    tools = [tool for name, tool in catalog.tools.items() if rule.matches(name)] if fields else []
    # A look at the text, since decoding thousands of schemas would be slow. A reference may hold anything.
    schemas = [tool.input_json for tool in tools]
    return sorted(
        field for field in fields or () if tools and not any(f'"{field}"' in one or '"$ref"' in one for one in schemas)
    )


def advise_on_effects(source: Source) -> Iterator[str]:
    names = list(source.tools.values_list("own_name", flat=True)) if source.effects else []
    for pattern in source.effects:
        if pattern not in names and not matching(names, pattern):
            near = "".join(f" Did you mean {name}?" for name in get_close_matches(pattern, names, n=1))
            yield f"Source {source.name}: {pattern} in effects matches none of its tools' own names.{near}"


def _hidden_tools(catalog: Catalog, policy: PolicySpec) -> Iterator[str]:
    hidden = defaultdict(list)
    for tool in catalog.tools.values():
        if not (decision := policy.decide(tool.name, tool.effect)).allowed:
            hidden[_reason_and_cure(tool, decision)].append(tool.name)
    for reason, names in hidden.items():
        yield f"Policy {policy.name} hides {some_of(names)}: {reason}"


def _reason_and_cure(tool: CatalogTool, decision: Decision) -> str:
    if decision.rule.startswith("operator"):
        return f"denied by {decision.rule}. `codemode guardrails` shows those."
    if decision is not DESTRUCTIVE:
        return f"denied by {decision.rule}."  # its author meant it, so there is nothing to cure
    if tool.effect_is_assumed:
        return (
            "a tool that does not declare its effect counts as destructive. "
            f"Set `effects` or `unannotated` on source {tool.source}, or `allow_destructive` on the policy."
        )
    return f"destructive. Set `allow_destructive` on the policy, or correct `effects` on source {tool.source}."
