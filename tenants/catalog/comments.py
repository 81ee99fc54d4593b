"""Turns what a source says of a tool or a field into short comments that nothing can break out of."""

import html
import re

import msgspec

from tenants.catalog import schemas
from tenants.catalog.schemas import Schema

MAX_VALUE_CHARS = 80
# Only real tags, since descriptions also use angle brackets for <placeholders>.
_BLOCK_TAG = re.compile(r"</?(?:p|br|hr|div|ul|ol|li|pre|h[1-6]|table|tr|td|th)(?:\s[^<>]*)?/?>", re.I)
_INLINE_TAG = re.compile(r"</?(?:a|b|i|em|strong|code|span|img|sup|sub|tt|kbd|small)(?:\s[^<>]*)?/?>", re.I)
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()\s]*\)")
_UNENDED_PARAGRAPH = re.compile(r"(?<=[\w`)])[ \r]*\n[ \r]*\n")  # on one line, it would run into the next
_BOUNDS = {
    "minimum": ">=",
    "exclusiveMinimum": ">",
    "maximum": "<=",
    "exclusiveMaximum": "<",
    "multipleOf": "multiple of",
    "minLength": "length >=",
    "maxLength": "length <=",
    "minItems": "items >=",
    "maxItems": "items <=",
}


def plain(text: str, limit: int) -> str:
    """On one line, without markup, and cut at a sentence's end where there is one."""
    text = _INLINE_TAG.sub("", _BLOCK_TAG.sub(" ", text[: 4 * limit + 200]))
    text = _UNENDED_PARAGRAPH.sub(". ", text.strip())
    text = " ".join(_LINK.sub(r"\1", html.unescape(text)).split())
    if len(text) <= limit:
        return text
    sentences, stop, _ = text[: limit + 1].rpartition(". ")
    return sentences + "." if stop and len(sentences) > 30 else text[:limit].rsplit(" ", 1)[0] + "…"


def comment(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text).strip()
    # The compiler would obey a directive such as @ts-expect-error.
    return "/** " + text.replace("*/", "*\\/").replace("@ts-", "ts-") + " */" if text else ""


def describe(schema: Schema, limit: int, *, with_bounds: bool) -> str:
    """A comment with the description, and with what a TypeScript type cannot say."""
    # An optional field is often written as a choice between the real schema and null.
    branches = [branch for branch in schemas.sequence(schema, "anyOf")[:3] if branch != {"type": "null"}]
    sole = branches[0] if len(branches) == 1 and isinstance(branches[0], dict) else {}
    facts = _facts(schema, with_bounds) or _facts(sole, with_bounds)
    parts = [
        plain(schemas.text(schema, "description") or schemas.text(sole, "description"), limit),
        f"({', '.join(facts)})" if facts else "",
        "@deprecated" if schema.get("deprecated") is True else "",
    ]
    return comment(" ".join(filter(None, parts)))


def _facts(schema: Schema, with_bounds: bool) -> list[str]:
    facts = [schemas.text(schema, "format")]
    if with_bounds:
        facts[0] = facts[0] or ("integer" if schema.get("type") == "integer" else "")
        for keyword, sign in _BOUNDS.items():
            # Draft 4 marks a bound as exclusive with a flag beside it.
            strict = schema.get(f"exclusive{keyword.title()}") is True
            if type(schema.get(keyword)) in (int, float):
                facts.append(f"{sign.rstrip('=') if strict else sign} {schema[keyword]}")
        if pattern := schemas.text(schema, "pattern"):
            facts.append(f"pattern {pattern}")
        if schema.get("readOnly") is True:
            facts.append("read-only")
        if schema.get("default") is not None:
            facts.append(f"default {msgspec.json.encode(schema['default']).decode()}")
    return [fact for fact in facts if 0 < len(fact) <= MAX_VALUE_CHARS]
