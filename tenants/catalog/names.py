"""Gives every part of a schema a name that is the same in each reply, so that a model can ask for it later.

A name is `owner$Label`. The owner is the source for a shared type, and the tool for any other. No name of a tool, or of
TypeScript's own, has a `$`. `owner$Label$enum40` is the rest of a list that was cut after 40 entries.
"""

import hashlib
import re
from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import Any

from tenants.catalog import schemas
from tenants.catalog.schemas import Schema

MAX_LABEL_CHARS = 60
LISTS = ("properties", "enum", *schemas.BRANCHES)  # the keywords that can be shown in parts
NAME = re.compile(rf"(?P<owner>.+)\$(?P<label>[A-Z]\w*)(?:\$(?P<list>{'|'.join(LISTS)})(?P<start>[0-9]{{1,8}}))?")


def owner_prefix(name: str) -> str:
    """A source's or tool's name as an identifier. Different names stay different."""
    prefix = re.sub(r"[^A-Za-z0-9_$]", "_", name.replace("-", "$"))
    if prefix.replace("$", "-") != name:
        prefix += "_" + hashlib.sha256(name.encode()).hexdigest()[:6]
    return "$" + prefix if prefix[0].isdigit() else prefix


@dataclass(frozen=True, eq=False)
class Place:
    """A subschema, or the rest of one of its lists."""

    document: "Document"
    schema: Schema
    whole_name: str
    definition: str  # the entry of `$defs` that it lies in, if any
    rest_of: str = ""
    start: int = 0

    @property
    def name(self) -> str:
        return f"{self.whole_name}${self.rest_of}{self.start}" if self.rest_of else self.whole_name

    def rest(self, keyword: str, start: int) -> "Place":
        return replace(self, rest_of=keyword, start=start)


class Names:
    """The named places of one tool's schemas, or of one source's shared types."""

    def __init__(self, owner: str) -> None:
        self._prefix = owner_prefix(owner)
        self._places: dict[str, Place] = {}
        self._uses: Counter[str] = Counter()

    def add(self, label: str, document: "Document", schema: Schema, definition: str) -> Place:
        unique = label
        while unique in self._places:
            self._uses[label] += 1
            unique = f"{label}_{self._uses[label] + 1}"
        place = self._places[unique] = Place(document, schema, f"{self._prefix}${unique}", definition)
        return place

    def find(self, name: re.Match[str]) -> Place | None:
        place = self._places.get(name["label"])
        return place.rest(name["list"], int(name["start"])) if place and name["list"] else place


class Document:
    """A schema, within which references are resolved. Those that lead nowhere in it are tried in `shared`."""

    def __init__(self, root: Schema, label: str, names: Names, shared: "Document | None" = None) -> None:
        self.names = names
        self.shared = shared
        self._root = root
        self._places: dict[int, Place] = {}
        self._anchors: dict[str, Schema] = {}
        self._targets: dict[str, Any] = {}
        self._index(label)
        self.root = self.place(root)

    def place(self, schema: Schema) -> Place:
        return self._places[id(schema)]

    def resolve(self, reference: str) -> Place | None:
        target = schemas.follow(self._root, reference)
        target = self._anchors.get(reference) if target is None else target
        if target is None and self.shared and reference.startswith("#/$defs/"):
            return self.shared.resolve(reference)
        return self._places.get(id(target))

    def agrees_with(self, other: "Document") -> bool:
        """Whether each reference that both make means the same in both."""
        if self.shared is not other.shared or self._anchors != other._anchors:
            return False
        return all(other._targets.get(reference, target) == target for reference, target in self._targets.items())

    def _index(self, label: str) -> None:
        nested = deque([(self._root, label, label, "")])
        # These come last: most are also nested somewhere, where they get a better name.
        referred: deque[tuple[Schema, str, str, str]] = deque()
        while nested or referred:
            schema, label, family, definition = (nested or referred).popleft()
            if id(schema) in self._places:
                continue
            self._places[id(schema)] = self.names.add(label, self, schema, definition)
            for keyword, mark in (("$id", ""), ("id", ""), ("$anchor", "#")):
                if anchor := schemas.text(schema, keyword):
                    self._anchors[mark + anchor] = schema
            for keyword, key, child in schemas.subschemas(schema):
                if keyword in schemas.DEFINITIONS:
                    nested.append((child, _label(key), _label(key), definition or key))
                else:
                    nested.append((child, f"{family}_{_label(key)}" if key else label, family, definition))
            if reference := schemas.text(schema, "$ref"):
                target = self._targets[reference] = schemas.follow(self._root, reference)
                if isinstance(target, dict) and id(target) not in self._places:
                    own_label = _label(reference.rpartition("/")[2])
                    referred.append((target, own_label, own_label, definition))


def _label(key: str) -> str:
    label = "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", key[:MAX_LABEL_CHARS]))
    return label if label[:1].isalpha() else f"Type{label}"
