"""Writes schemas as TypeScript types, breadth first, until a budget of characters is spent.

Each object and each referenced type starts as a hole, which reads `More<"its name">` unless there is room to fill it.
"""

import json
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from tenants.catalog import comments, schemas
from tenants.catalog.names import Document, Place
from tenants.catalog.schemas import Schema

MAX_DEPTH = 12  # of objects within one declaration
MAX_WRAPPERS = 5  # unions and arrays around one object
MAX_ENUM_VALUES = 40  # unless the enum is asked for by name
MAX_TUPLE_ITEMS = 10
MAX_LITERAL_CHARS = 200
ARGUMENT_COMMENT_CHARS = 300
RESULT_COMMENT_CHARS = 100

_PRIMITIVES = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}


@dataclass(frozen=True)
class _Position:
    is_argument: bool
    depth: int = 0
    wrappers: int = 0
    head: str = ""  # the alias that we are in, until an object or array intervenes: only then may it recur
    is_asked: bool = False


@dataclass(eq=False)
class Hole:
    place: Place
    position: _Position
    is_alias: bool
    filling: "Type | None" = None


@dataclass
class _Compound:
    parts: list["Type"]
    operator: str = ""  # between the parts
    is_operand: bool = False  # so a union or intersection in it needs parentheses


Type = str | Hole | _Compound


@dataclass
class Writer:
    room: int
    is_brief: bool = False  # one line, with no comments or aliases
    left_out: bool = False
    _aliases: dict[str, Hole] = field(default_factory=dict)
    _arguments: deque[Hole] = field(default_factory=deque)
    _results: deque[Hole] = field(default_factory=deque)
    _referred: dict[str, list[Place]] = field(default_factory=lambda: defaultdict(list))
    _heads: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _agree: Callable[[Document, Document], bool] = field(default_factory=lambda: cache(Document.agrees_with))

    def add(self, place: Place, *, is_argument: bool) -> Hole:
        return self._hole(place, _Position(is_argument))

    def declare(self, place: Place) -> None:
        """Add a type that was asked for by name."""
        self._alias(place, _Position(is_argument=True, is_asked=True))

    def spend(self, text: str) -> str:
        self.room -= len(text)
        return text

    def fill(self) -> None:
        while self.room > 0 and (queue := self._arguments or self._results):
            hole = queue.popleft()
            if hole.filling is None:
                self.room += 0 if hole.is_alias else len(hole.place.name)
                if hole.is_alias:
                    self.spend(f"{self._comment(hole.place.schema, hole.position)}\ntype {hole.place.name} = ;\n")
                hole.filling = self._type(hole.place, hole.position)

    def text(self, node: Type, *, is_operand: bool = False) -> str:
        if isinstance(node, str):
            return node
        if isinstance(node, Hole):
            if node.filling is None:
                self.left_out = True
                return _more(node.place)
            return node.place.name if node.is_alias else self.text(node.filling, is_operand=is_operand)
        parts = (self.text(part, is_operand=node.is_operand) for part in node.parts)
        if not node.operator:
            return "".join(parts)
        joined = node.operator.join(dict.fromkeys(parts))
        return f"({joined})" if is_operand else joined

    def declarations(self) -> Iterator[str]:
        for name, hole in self._aliases.items():
            if hole.filling is not None:
                comment = self._comment(hole.place.schema, hole.position)
                yield f"{comment}\ntype {name} = {self.text(hole.filling)};".lstrip()

    def _hole(self, place: Place, position: _Position, *, is_alias: bool = False, to_fill: bool = True) -> Hole:
        hole = Hole(place, replace(position, wrappers=0), is_alias)
        self.spend(_more(place))
        if to_fill:
            (self._arguments if position.is_argument else self._results).append(hole)
        return hole

    def _alias(self, place: Place, position: _Position) -> Hole:
        if hole := self._aliases.get(place.name):
            self.spend(_more(place))
            if position.is_argument and not hole.position.is_argument:
                hole.position = replace(hole.position, is_argument=True)
                self._arguments.append(hole)
            return hole
        start = _Position(position.is_argument, head=place.name, is_asked=position.is_asked)
        return self._aliases.setdefault(place.name, self._hole(place, start, is_alias=True))

    def _child(self, parent: Place, schema: Any, position: _Position) -> Type:
        if not isinstance(schema, dict):
            return self.spend("never" if schema is False else "unknown")
        return self._nested(parent.document.place(schema), position)

    def _nested(self, place: Place, position: _Position) -> Type:
        position = replace(position, wrappers=position.wrappers + 1, is_asked=False)
        is_flat = not any(key in place.schema for key in ("$ref", "enum", "properties", *schemas.UNKEYED))
        has_room = self.room > 0 and position.wrappers <= MAX_WRAPPERS
        if is_flat or (has_room and not schemas.mapping(place.schema, "properties")):
            return self._type(place, position)
        return self._hole(place, replace(position, depth=position.depth + 1), to_fill=position.depth < MAX_DEPTH)

    def _type(self, place: Place, position: _Position) -> Type:
        schema = place.schema
        if place.rest_of == "properties":
            return self._fields(place, position)
        if place.rest_of:
            return self._list(place, place.rest_of, position)
        if "const" in schema:
            return self.spend(_literal(schema["const"]))
        if schemas.sequence(schema, "enum"):
            whole = self._list(place, "enum", position)
        else:
            parts = [self._list(place, key, position) for key in schemas.BRANCHES if schemas.sequence(schema, key)]
            parts = [part for part in (self._reference(place, position), *parts) if part != "unknown"]
            # Beside branches, a bare `type` only repeats what they say.
            if not parts or any(schema.get(key) for key in ("properties", "items", "prefixItems")):
                parts.append(self._join(" | ", [self._kind(place, kind, position) for kind in _kinds(schema)]))
            whole = self._join(" & ", parts)
        return self._join(" | ", [whole, self.spend("null")]) if schema.get("nullable") is True else whole

    def _join(self, operator: str, parts: list[Type]) -> Type:
        self.room -= len(operator) * len(parts)
        if operator == " & ":
            parts = [part for part in parts if part != "unknown"]
        if not parts or "unknown" in parts:
            return "unknown"
        return parts[0] if len(parts) == 1 else _Compound(parts, operator, is_operand=operator == " & ")

    def _list(self, place: Place, keyword: str, position: _Position) -> Type:
        entries, parts = schemas.sequence(place.schema, keyword), list[Type]()
        for index in range(place.start, len(entries)):
            is_long = keyword == "enum" and len(parts) >= MAX_ENUM_VALUES and not position.is_asked
            if parts and (self.room <= 0 or is_long):
                parts.append(self._hole(place.rest(keyword, index), position, to_fill=False))
                break
            entry = entries[index]
            part = self.spend(_literal(entry)) if keyword == "enum" else self._child(place, entry, position)
            if keyword != "enum" and isinstance(entry, dict) and "const" in entry and not self.is_brief:
                meaning = comments.plain(schemas.text(entry, "title") or schemas.text(entry, "description"), 60)
                part = _Compound([part, self.spend(f" {comments.comment(meaning)}".rstrip())])
            parts.append(part)
        return self._join(" & " if keyword == "allOf" else " | ", parts)

    def _reference(self, place: Place, position: _Position) -> Type:
        reference = schemas.text(place.schema, "$ref")
        target = place.document.resolve(reference) if reference else None
        if target is None:
            return "unknown"
        if self.is_brief:
            return self._nested(target, position)
        # Many servers repeat one definition in each tool that uses it.
        earlier = self._referred[reference]
        same = next((one for one in earlier if one is target or self._is_copy(one, target)), None)
        if same is None:
            earlier.append(target)
        target = same or target
        if position.head:
            if self._leads_to(target.name, position.head):
                return "unknown"  # TypeScript refuses `type A = A | B`
            self._heads[position.head].add(target.name)
        return self._alias(target, replace(position, is_asked=False))

    def _is_copy(self, one: Place, other: Place) -> bool:
        return one.schema == other.schema and self._agree(one.document, other.document)

    def _leads_to(self, start: str, end: str) -> bool:
        reached, waiting = {start}, [start]
        while waiting:
            further = self._heads[waiting.pop()] - reached
            reached |= further
            waiting += further
        return end in reached

    def _kind(self, place: Place, kind: str, position: _Position) -> Type:
        if kind == "object":
            return self._object(place, position)
        if kind == "array":
            return self._array(place, replace(position, head=""))
        return self.spend(_PRIMITIVES.get(kind, "unknown"))

    def _array(self, place: Place, position: _Position) -> Type:
        schema = place.schema
        fixed = schemas.sequence(schema, "prefixItems") or schemas.sequence(schema, "items")
        if len(fixed) > MAX_TUPLE_ITEMS:
            return self.spend("unknown[]")
        further = schema.get("additionalItems" if isinstance(schema.get("items"), list) else "items")
        rest = _Compound([self._child(place, further, position), self.spend("[]")], is_operand=True)
        if not fixed:
            return rest
        parts: list[Type] = [part for item in fixed for part in (self._child(place, item, position), self.spend(", "))]
        has_rest = isinstance(further, dict) and schema.get("maxItems") != len(fixed)
        return _Compound(["[", *parts, "...", rest, "]"] if has_rest else ["[", *parts[:-1], "]"])

    def _object(self, place: Place, position: _Position) -> Type:
        schema = place.schema
        stated = [*schemas.mapping(schema, "patternProperties").values(), schema.get("additionalProperties")]
        others = [other for other in stated if isinstance(other, dict)][:MAX_TUPLE_ITEMS]
        has_fields = bool(schemas.mapping(schema, "properties"))
        if not others and (has_fields or "properties" in schema or schema.get("additionalProperties") is False):
            return self._fields(place, position)
        values = self._join(" | ", [self._child(place, other, replace(position, head="")) for other in others])
        # An alias can recur through an index signature, but not through Record.
        start, end = ("{[key: string]: ", "}") if position.head and others else ("Record<string, ", ">")
        record = _Compound([self.spend(start), values, end])
        return self._join(" & ", [self._fields(place, position), record]) if has_fields else record

    def _fields(self, place: Place, position: _Position) -> Type:
        needed, inside = schemas.required(place.schema), replace(position, head="", wrappers=0)
        members: list[tuple[str, Type]] = []
        rest: list[Type] = []
        indent = "\n" + "  " * min(position.depth, 4)
        for index, (name, schema) in enumerate(schemas.properties(place.schema)[place.start :], place.start):
            if members and self.room <= 0:
                rest.append(self._hole(place.rest("properties", index), position, to_fill=False))
                break
            if len(name) <= MAX_LITERAL_CHARS:
                comment = self._comment(schema, position) if isinstance(schema, dict) else ""
                label = f"{comment} {key(name)}{'' if name in needed else '?'}: ".lstrip()
                self.spend(f"{indent}  {label};")
                members.append((label, self._child(place, schema, inside)))
        return self._join(" & ", [_braces(members, indent), *rest])

    def _comment(self, schema: Schema, position: _Position) -> str:
        limit = ARGUMENT_COMMENT_CHARS if position.is_argument else RESULT_COMMENT_CHARS
        return "" if self.is_brief else comments.describe(schema, limit, with_bounds=position.is_argument)


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_$][A-Za-z0-9_$]*", name) else quoted(name)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _more(place: Place) -> str:
    return f'More<"{place.name}">'


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value) if len(value) <= MAX_LITERAL_CHARS else "string"
    if isinstance(value, list | dict):
        return "unknown[]" if isinstance(value, list) else "object"
    return number if len(number := json.dumps(value)) <= MAX_LITERAL_CHARS else "number"


def _kinds(schema: Schema) -> list[str]:
    stated = schemas.sequence(schema, "type")[:7] or [schema.get("type")]
    if kinds := [kind for kind in stated if isinstance(kind, str)]:
        return list(dict.fromkeys(kinds))
    if any(keyword in schema for keyword in ("properties", "additionalProperties", "patternProperties")):
        return ["object"]
    return ["array"] if "items" in schema or "prefixItems" in schema else []


def _braces(members: Sequence[tuple[str, Type]], indent: str) -> Type:
    """On one line, unless there are comments."""
    if any(label.startswith("/**") for label, _ in members):
        lines = (part for label, value in members for part in (f"{indent}  {label}", value, ";"))
        return _Compound(["{", *lines, indent + "}"])
    parts = [part for label, value in members for part in ("; ", label, value)]
    return _Compound(["{", *parts[1:], "}"])
