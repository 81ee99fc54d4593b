"""Reads JSON Schemas of any draft, well-formed or not: a keyword with a value of the wrong kind counts as absent."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

DEFINITIONS = ("$defs", "definitions")
BRANCHES = ("allOf", "anyOf", "oneOf")
# The keywords that hold subschemas: by name, and alone or in a list.
KEYED = ("properties", "patternProperties", "dependentSchemas")
UNKEYED = (
    *BRANCHES,
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then", "else"),
)
MAX_ROOT_PARTS = 50


def mapping(schema: Schema, keyword: str) -> dict[str, Any]:
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


def sequence(schema: Schema, keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def text(schema: Schema, keyword: str) -> str:
    value = schema.get(keyword)
    return value if isinstance(value, str) else ""


def required(schema: Schema) -> set[str]:
    return {name for name in sequence(schema, "required") if isinstance(name, str)}


def properties(schema: Schema) -> list[tuple[str, Any]]:
    """The required ones first, so that a cut list keeps them."""
    needed = required(schema)
    return sorted(mapping(schema, "properties").items(), key=lambda item: item[0] not in needed)


def subschemas(schema: Schema) -> Iterator[tuple[str, str, Schema]]:
    """Each with its keyword, and its name if it has one."""
    for keyword, value in schema.items():
        if keyword in KEYED or keyword in DEFINITIONS:
            named = mapping(schema, keyword).items()
            yield from ((keyword, name, child) for name, child in named if isinstance(child, dict))
        elif keyword in UNKEYED:
            children = value if isinstance(value, list) else [value]
            yield from ((keyword, "", child) for child in children if isinstance(child, dict))


def follow(root: Schema, reference: str) -> Any:
    """What a reference such as "#/$defs/Pet" points at, or None."""
    start, *steps = unquote(reference).split("/")
    target: Any = root if start == "#" else None
    for step in steps:
        if isinstance(target, dict):
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
        elif isinstance(target, list) and len(step) < 9 and step.isdecimal() and int(step) < len(target):
            target = target[int(step)]
        else:
            return None
    return target


def parameters(root: Schema) -> dict[str, bool]:
    """The names that the root object takes, through references and branches, and whether each is required."""
    names: dict[str, None] = {}
    needed: set[str] = set()
    parts: list[tuple[Any, bool]] = [(root, True)]
    for part, always in parts:
        if not isinstance(part, dict):
            continue
        names |= dict.fromkeys(mapping(part, "properties"))
        needed |= required(part) if always else set()
        further = [(follow(root, text(part, "$ref")), always)]
        further += ((branch, always and key == "allOf") for key in BRANCHES for branch in sequence(part, key))
        parts += [pair for pair in further if pair[0]][: MAX_ROOT_PARTS - len(parts)]
    return {name: name in needed for name in sorted(names, key=lambda name: name not in needed)}
