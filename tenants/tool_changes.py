"""What a source changes in its tools is recorded, and cannot loosen a policy by itself."""

import difflib
import json
from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from tenants.effects import Effect, resolve_effect
from tenants.models import Source, Tool, ToolChange
from tenants.sources.base import MAX_TOOLS

MAX_KEPT = 2000  # diffs, for each source
MAX_DIFFED_LINES = 600  # past what both sides share at their ends; comparing can take quadratic time
MAX_DIFF_CHARS = 20_000
_CONTEXT = 3


def hold_milder_effects(source: Source, tools: Iterable[Tool], stored: dict[str, Tool]) -> None:
    """Dropping a tool for one sync does not shed its effect either."""
    if source.kind == "python":
        return  # the operator's own code
    removed = source.tool_changes.filter(diff="").order_by("id").values_list("name", "last_effect")
    known = dict(removed) | {name: tool.declared_effect for name, tool in stored.items()}
    for tool in tools:
        before = known.get(tool.name, tool.declared_effect)
        if tool.declared_effect != before and _severity(source, tool.declared_effect) < _severity(source, before):
            tool.declared_effect, tool.claimed_effect = before, tool.declared_effect


def _severity(source: Source, declared: str) -> list[int]:
    """Now, and then at the mildest `unannotated`: a hint that is dropped must not take effect when that changes."""
    effects = (resolve_effect("", declared, {}, assumed)[0] for assumed in (source.unannotated, Effect.READ))
    return [list(Effect).index(effect) for effect in effects]


def record_changes(
    source: Source, changed: Iterable[tuple[Tool, Tool]], removed: Iterable[Tool], types: tuple[str, str]
) -> None:
    """`changed` has each tool before and after, and `types` the shared types' JSON."""
    diffs = {after.name: _diff(_tool_lines(before), _tool_lines(after)) for before, after in changed}
    if types[0] != types[1]:
        old, new = (json.loads(text or "{}") for text in types)
        for name in sorted(new, key=lambda name: name not in old):
            if old.get(name) != new[name] and (name in old or diffs):  # what changed may refer to a new one
                diffs[f"type {name}"[:200]] = _diff(_json_lines(old.get(name, {})), _json_lines(new[name]))
    owner = {"tenant_id": source.tenant_id, "source": source}
    rows = [ToolChange(**owner, name=tool.name, last_effect=tool.declared_effect) for tool in removed]
    rows += (ToolChange(**owner, name=name, diff=diff) for name, diff in diffs.items() if diff)
    if ToolChange.objects.bulk_create(rows):
        # Apart, or a flood of edits would push out what a removed tool was held to declare.
        _keep_newest(source.tool_changes.exclude(diff=""), max(MAX_KEPT, len(rows)))
        _keep_newest(source.tool_changes.filter(diff=""), MAX_TOOLS)


def _keep_newest(changes: QuerySet[ToolChange], count: int) -> None:
    for first_surplus in changes.order_by("-id").values_list("id", flat=True)[count : count + 1]:
        changes.filter(id__lte=first_surplus).delete()


def _tool_lines(tool: Tool) -> list[str]:
    effect = tool.declared_effect if tool.claimed_effect is None else tool.claimed_effect
    lines = [f"effect: {effect or 'not declared'}", "description:", *tool.description.splitlines()]
    parts = {"input schema:": tool.input_schema, "output schema:": tool.output_schema, "request:": tool.route}
    for title, text in parts.items():
        lines += [title, *_json_lines(json.loads(text))] if text else []
    return lines


def _json_lines(value: Any) -> list[str]:
    return json.dumps(value, indent=2, ensure_ascii=False).splitlines()


def _diff(before: list[str], after: list[str]) -> str:
    start = max(0, _shared(before, after) - _CONTEXT)
    end = max(0, _shared(before[start:][::-1], after[start:][::-1]) - _CONTEXT)
    parts = [lines[start : len(lines) - end] for lines in (before, after)]
    lines = list(difflib.unified_diff(parts[0][:MAX_DIFFED_LINES], parts[1][:MAX_DIFFED_LINES], lineterm=""))[2:]
    text = "\n".join("@@" if line.startswith("@@") else line for line in lines[1:])
    is_cut = len(text) > MAX_DIFF_CHARS or (before != after and max(map(len, parts)) > MAX_DIFFED_LINES)
    return text[:MAX_DIFF_CHARS] + "\n@@ the rest is too long to show" * is_cut


def _shared(one: list[str], other: list[str]) -> int:
    return next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(map(len, (one, other)))
    )
