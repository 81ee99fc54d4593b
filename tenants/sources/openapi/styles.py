"""Writes values as OpenAPI's `style` and `explode` ask."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import msgspec

from tenants.sources.openapi.route import Field

Escape = Callable[[str], str]

# Servers read these undeclared: the first in place of a bearer token (RFC 6750), the second in place of the method.
OVERRIDES = frozenset(("access_token", "_method"))

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def escaped(text: str) -> str:
    return quote(text, safe="")


def escaped_but_reserved(text: str) -> str:
    """Still escapes those that would start another parameter or a fragment, or be read as a space."""
    return quote(text, safe=":/?@!$'()*,[]")


def stem(name: str) -> str:
    """Servers variously ignore case, read `a[]` as `a`, and read `a.b` as `a_b`."""
    return re.sub(r"[. ]", "_", name.partition("[")[0].strip().lower())


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else _json(value)


def segment(field: Field, value: Any, escape: Escape) -> str:
    """For a path or a header."""
    if field.style == "json":
        return escape(_json(value))
    if field.style == "matrix":
        return "".join(
            f";{escape(name)}={text}" if text else f";{escape(name)}" for name, text in pairs(field, value, escape)
        )
    lead = "." if field.style == "label" else ""
    if not field.explode:
        return lead + _joined(field, value, escape)
    if isinstance(value, dict):
        return lead + (lead or ",").join(f"{escape(key)}={escape(text_of(item))}" for key, item in value.items())
    return lead + (lead or ",").join(escape(text_of(item)) for item in _items(value))


def pairs(field: Field, value: Any, escape: Escape) -> list[tuple[str, str]]:
    """For a query, a cookie or a form. The values are escaped, and the names are not."""
    if field.style == "json" or (not field.style and isinstance(value, dict)):
        return [(field.name, escape(_json(value)))]
    if field.style == "deepObject":
        return [(name, escape(text)) for name, text in _bracketed(field.name, value)]
    if not field.explode:
        return [(field.name, _joined(field, value, escape))]
    if isinstance(value, dict):
        return [
            (key, escape(text_of(item))) for key, items in value.items() for item in _items(items) if item is not None
        ]
    return [(field.name, escape(text_of(item))) for item in _items(value)]


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _joined(field: Field, value: Any, escape: Escape) -> str:
    items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else _items(value)
    delimiter = escape(_DELIMITERS[field.style]) if field.style in _DELIMITERS else ","
    return delimiter.join(escape(text_of(item)) for item in items)


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """OpenAPI defines only one level of objects. The rest is as Rails, PHP and qs all read it."""
    if not isinstance(value, dict | list):
        yield name, text_of(value)
    elif value == []:  # but not {}: an empty value means "clear this", and an empty object sets nothing
        yield name, ""
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _bracketed(f"{name}[{key}]", item)
    else:
        is_nested = any(isinstance(item, dict | list) for item in value)
        for index, item in enumerate(value):
            yield from _bracketed(f"{name}[{index if is_nested else ''}]", item)
