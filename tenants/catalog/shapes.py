"""Infers a JSON Schema from results, keeping none of their data.

No test of its form tells the key "alice" from the key "total". So a key is kept only if each of its words is public
already: a common word of field names, or one that the tool's own declaration uses.
"""

import re
from collections import deque
from collections.abc import Set
from functools import reduce
from pathlib import Path
from typing import Any

from tenants.catalog import schemas
from tenants.catalog.schemas import Schema

MAX_DEPTH = 8
MAX_ITEMS = 20  # looked at, of one list or map
MAX_KEYS = 150  # an object with more is a map
MAX_NODES = 300  # of a stored shape
MAX_KEY_CHARS = 40

COMMON_WORDS = frozenset(Path(__file__).with_name("field_words.txt").read_text().split())
_KEY = re.compile(r"[_@$]{0,2}[A-Za-z]+(?:[_-][A-Za-z]+)*")
# Any other digit in a key is taken for data.
_TERM_WITH_DIGITS = re.compile(
    r"(?i)(?<![a-z])(?:sha(?:1|256|512)|md5|base64|ipv[46]|(?:line|address)[123]|last4)(?!\d)"
)
_KINDS = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}


def shape_of(value: Any, public_words: Set[str], depth: int = 0) -> Schema:
    shape: Schema = {"type": [_kind(value)]}
    if depth >= MAX_DEPTH or not isinstance(value, list | dict):
        return shape
    keyword, others = "items", value
    if isinstance(value, dict):
        fields = _fields(value, public_words)
        shape["required"] = fields
        if fields:
            shape["properties"] = {name: shape_of(value[name], public_words, depth + 1) for name in fields}
        keyword, others = "additionalProperties", [member for name, member in value.items() if name not in fields]
    if others:
        shape[keyword] = reduce(merge, (shape_of(other, public_words, depth + 1) for other in list(others)[:MAX_ITEMS]))
    return shape


def merge(first: Schema, second: Schema) -> Schema:
    """A shape that covers both."""
    merged = first | second | {"type": sorted({*first["type"], *second["type"]}, key=lambda k: (k == "null", k))}
    for keyword in ("items", "additionalProperties"):
        if keyword in first and keyword in second:
            merged[keyword] = merge(first[keyword], second[keyword])
    if "required" in first and "required" in second:
        merged["required"] = [name for name in first["required"] if name in second["required"]]
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = ours | theirs | {name: merge(ours[name], theirs[name]) for name in ours.keys() & theirs}
    return merged


def prune(shape: Schema) -> None:
    """Keep the MAX_NODES parts nearest to the root."""
    waiting, room = deque([shape]), MAX_NODES
    while waiting:
        node = waiting.popleft()
        for keyword, name, child in list(schemas.subschemas(node)):
            room -= 1
            if room > 0:
                waiting.append(child)
            elif name:
                del node[keyword][name]
            else:
                del node[keyword]
        if "required" in node:
            node["required"] = [name for name in node["required"] if name in node.get("properties", ())]


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "null")


def _fields(value: dict[str, Any], public_words: Set[str]) -> list[str]:
    if len(value) > MAX_KEYS:
        return []
    fields = [name for name in value if _is_public(name, public_words)]
    # In a map, a key that happens to be a common word, such as the user "admin", is data like the rest.
    is_uniform = len({_kind(member) for member in value.values()} - {"null"}) <= 1
    is_map = (is_uniform and 2 * len(fields) <= len(value)) or _holds_like_records(value, len(fields) < len(value))
    return [] if is_map else fields


def _holds_like_records(value: dict[str, Any], has_unknown_key: bool) -> bool:
    """Two alone are often fields, such as `from` and `to`."""
    layouts = {frozenset(member) if isinstance(member, dict) else None for member in value.values()}
    return len(layouts) == 1 and all(layouts) and (len(value) > 2 or has_unknown_key)


def _is_public(key: str, public_words: Set[str]) -> bool:
    key = _TERM_WITH_DIGITS.sub("id", key) if len(key) <= MAX_KEY_CHARS else ""
    if not _KEY.fullmatch(key):
        return False
    forms = ({word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word)} for word in words(key))
    return all(spellings & COMMON_WORDS or spellings & public_words for spellings in forms)
