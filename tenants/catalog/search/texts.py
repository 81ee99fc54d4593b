"""What search reads of a tool."""

import itertools
import sys
from array import array
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import msgspec

from tenants.catalog import schemas
from tenants.catalog.search.words import name_key, spelt_out, stem, words

NAME_WEIGHT = 3.0  # against 1 for a word of the description
PARAMETER_WEIGHT = 0.5
MAX_DESCRIPTION_CHARS = 2000
MAX_EMBEDDED_DESCRIPTION_CHARS = 400
MAX_PARAMETER_CHARS = 300
MAX_PARAMETERS = 50


class ToolText:
    """Compact, since it is kept from one revision of a catalog to the next."""

    __slots__ = ("name_keys", "passage", "spellings", "terms", "weights")

    def __init__(self, name: str, own_name: str, description: str, input_json: str) -> None:
        schema = msgspec.json.decode(input_json)
        parameters = " ".join(itertools.islice(_parameter_texts(schema), MAX_PARAMETERS))
        fields = (
            (words(name), NAME_WEIGHT),
            (words(description[:MAX_DESCRIPTION_CHARS]), 1.0),
            (words(parameters), PARAMETER_WEIGHT),
        )
        weights: dict[str, float] = {}
        for field, weight in fields:
            for term, count in Counter(map(stem, field)).items():
                weights[term] = weights.get(term, 0) + count * weight
        self.terms = tuple(map(sys.intern, weights))
        self.weights = array("f", weights.values())
        self.spellings = tuple(map(sys.intern, {*fields[0][0], *fields[1][0]}))
        self.name_keys = tuple({name_key(name), name_key(own_name)} - {""})
        self.passage = passage(own_name, description, schema)


def passage(own_name: str, description: str, schema: dict[str, Any]) -> str:
    """What the model embeds. It is short, as the time to embed grows with its length and the gain does not."""
    names = list(schemas.mapping(schema, "properties"))[:10]
    return f"{spelt_out(own_name)}: {description[:MAX_EMBEDDED_DESCRIPTION_CHARS]} {', '.join(map(spelt_out, names))}"


def _parameter_texts(schema: dict[str, Any]) -> Iterator[str]:
    """Each parameter's name, choices and description, outermost first. The schema may be malformed."""
    waiting = deque(_parts(schema))
    while waiting:
        name, part = waiting.popleft()
        if not isinstance(part, dict):
            part = {}
        choices = schemas.sequence(part, "enum")[:30]
        texts = (name, *choices, part.get("description"))
        yield " ".join(text for text in texts if isinstance(text, str))[:MAX_PARAMETER_CHARS]
        waiting += _parts(part)


def _parts(schema: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for keyword in ("properties", "$defs"):
        yield from schemas.mapping(schema, keyword).items()
    for keyword in schemas.BRANCHES:
        yield from (("", part) for part in schemas.sequence(schema, keyword))
    if "items" in schema:
        yield "", schema["items"]
