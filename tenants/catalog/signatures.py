"""Shows tools to a model: in a line, as TypeScript, or as JSON Schemas."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from tenants.catalog import comments, schemas
from tenants.catalog.excerpts import Excerpt
from tenants.catalog.names import Document, Names, Place
from tenants.catalog.tool import CatalogTool
from tenants.catalog.typescript import Writer, key, quoted
from tenants.effects import Effect

MAX_LISTED_PARAMETERS = 12
MAX_DESCRIPTION_CHARS = 2000
BRIEF_CHARS = 700
# A reply's budget grows with what is asked for. The last entry may overrun it, so it stops short of a reply's limit.
BASE_CHARS = 8000
CHARS_PER_NAME = 4000
MAX_CHARS = 24_000

_MORE = '/** Left out for size. To see it, pass its name to get_schema in "tools". */\ntype More<Name> = unknown;'
_MORE_IN_JSON = 'Cut for size. To see a part marked "More: NAME", pass NAME to get_schema in "tools".'
_NO_ROOM = "No room for {}. Ask for fewer at once."
_EFFECTS = {Effect.READ: "", Effect.WRITE: "Effect: write.", Effect.DESTRUCTIVE: "Effect: destructive."}


class ToolTypes:
    """A tool's schemas with their parts named. `observed_json` stands in for a missing output schema."""

    def __init__(self, tool: CatalogTool, observed_json: str = "") -> None:
        self.tool = tool
        self.names = Names(tool.name)
        self.observed_json = "" if tool.output_json else observed_json
        self.arguments = self._root(tool.input_json, "Args")
        result_json = tool.output_json or observed_json
        self.result = self._root(result_json, "Result") if result_json else None

    def _root(self, json: str, label: str) -> Place:
        return Document(msgspec.json.decode(json), label, self.names, self.tool.definitions.document).root


def search_line(tool: CatalogTool) -> str:
    """`name(param, optional?): summary`"""
    parameters = schemas.parameters(tool.input_schema)
    names = [key(name) + ("" if is_required else "?") for name, is_required in parameters.items()]
    if len(names) > MAX_LISTED_PARAMETERS:
        names[MAX_LISTED_PARAMETERS:] = ["…"]
    return f"{tool.name}({', '.join(names)}): {tool.summary}".rstrip()


def arguments_type(tool: CatalogTool) -> str:
    """Short, and on one line."""
    writer = Writer(BRIEF_CHARS, is_brief=True)
    arguments = writer.add(ToolTypes(tool).arguments, is_argument=True)
    writer.fill()
    return writer.text(arguments)


def signature(tool: CatalogTool, observed_json: str = "") -> str:
    """What get_schema says of this one tool."""
    return as_typescript([ToolTypes(tool, observed_json)], {}, budget(1))


def budget(count: int) -> int:
    return min(BASE_CHARS + CHARS_PER_NAME * count, MAX_CHARS)


def as_typescript(asked: Sequence[ToolTypes | Place], notes: Mapping[str, str], room: int) -> str:
    """A declaration file. `notes` says what was wrong with other names."""
    writer = Writer(room)
    description_chars = min(MAX_DESCRIPTION_CHARS, room // (3 * len(asked)))
    calls, no_room = [], 0
    for one in asked:
        if writer.room <= 0:
            no_room += 1
        elif isinstance(one, Place):
            writer.declare(one)
        else:
            result = writer.add(one.result, is_argument=False) if one.result else "unknown"
            arguments = writer.add(one.arguments, is_argument=True)
            calls.append((writer.spend(_opening(one, description_chars)), arguments, result))
    writer.fill()
    blocks = [f"{opening}{writer.text(given)}): Promise<{writer.text(result)}>;" for opening, given, result in calls]
    blocks += writer.declarations()
    blocks += [_MORE] if writer.left_out else []
    remarks = [*notes.values(), *([_NO_ROOM.format(f"the last {no_room}")] if no_room else [])]
    return "\n".join([*blocks, *map(comments.comment, remarks)])


def _opening(types: ToolTypes, description_chars: int) -> str:
    tool = types.tool
    observed = "The result type is observed from earlier calls, and may be incomplete." if types.observed_json else ""
    remarks = (comments.plain(tool.description, description_chars), _EFFECTS[tool.effect], observed)
    comment = comments.comment(" ".join(filter(None, remarks)))
    root = types.arguments.schema
    may_need_some = any(root.get(keyword) for keyword in ("required", "$ref", *schemas.BRANCHES))
    return f"{comment}\ndeclare function callTool(name: {quoted(tool.name)}, args{'?' * (not may_need_some)}: ".lstrip()


def as_json(asked: Sequence[ToolTypes | Place], notes: Mapping[str, str], room: int) -> str:
    """An array with an entry for each name. A schema that fits is exactly as its source gave it."""
    entries: list[dict[str, Any]] = []
    no_room = 0
    for one in asked:
        if entries and room <= 0:
            no_room += 1
            continue
        entry = _type_entry(one, room) if isinstance(one, Place) else _tool_entry(one, room)
        entries.append(entry)
        room -= _size(entry)
    entries += ({"name": name, "error": note} for name, note in notes.items())
    entries += [{"error": _NO_ROOM.format(f"the last {no_room}")}] if no_room else []
    return msgspec.json.encode(entries).decode()


def _type_entry(place: Place, room: int) -> dict[str, Any]:
    return {"name": place.name, "schema": Excerpt(place, min(room, budget(1))).schema, "note": _MORE_IN_JSON}


def _tool_entry(types: ToolTypes, room: int) -> dict[str, Any]:
    tool = types.tool
    entry: dict[str, Any] = {"name": tool.name, "description": tool.description[:MAX_DESCRIPTION_CHARS]}
    parts = [("inputSchema", tool.input_schema, types.arguments)]
    if types.result and types.observed_json:
        parts.append(("observedOutputSchema", types.result.schema, types.result))
    elif types.result and tool.output_schema:
        parts.append(("outputSchema", tool.output_schema, types.result))
    for field, whole, root in parts:
        left = room - _size(entry)
        if _size(whole) <= left:
            entry[field] = whole
        else:
            entry |= {field: Excerpt(root, min(left, budget(1))).schema, "note": _MORE_IN_JSON}
    return entry


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))
