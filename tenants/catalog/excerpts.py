"""Cuts JSON Schemas that are too large for a reply, breadth first, and names what is left out."""

from collections import deque
from typing import Any

import msgspec

from tenants.catalog import comments, schemas
from tenants.catalog.names import LISTS, Place
from tenants.catalog.schemas import Schema

MAX_VALUE_BYTES = 400
MAX_DEPTH = 40
_DROPPED = (*schemas.DEFINITIONS, "$id", "id", "$anchor", "example", "examples")


class Excerpt:
    """A schema that stands alone. Each type that it refers to is under `$defs`, by the name that get_schema takes."""

    def __init__(self, root: Place, room: int) -> None:
        self.room = room
        self._definitions: dict[str, Schema] = {}
        self._waiting: deque[tuple[Place, Schema, int]] = deque()
        self.schema = self._stub(root, 0)
        while self._waiting and self.room > 0:
            place, stub, depth = self._waiting.popleft()
            self.room += len(stub.pop("$comment"))
            stub.update(self._copy(place, depth))
        if self._definitions:
            self.schema["$defs"] = self._definitions

    def _spend(self, value: Any) -> Any:
        self.room -= len(msgspec.json.encode(value)) + 1
        return value

    def _stub(self, place: Place, depth: int) -> Schema:
        stub: Schema = self._spend({"$comment": f"More: {place.name}"})
        if depth < MAX_DEPTH:
            self._waiting.append((place, stub, depth + 1))
        return stub

    def _child(self, parent: Place, schema: Any, depth: int) -> Any:
        if isinstance(schema, dict):
            return self._stub(parent.document.place(schema), depth)
        return self._spend(schema is not False)

    def _copy(self, place: Place, depth: int) -> Schema:
        copy: Schema = {}
        rests: list[str] = []
        for keyword in [place.rest_of] if place.rest_of else place.schema:
            value = place.schema.get(keyword)
            if keyword in _DROPPED or keyword.startswith("x-"):
                continue
            if keyword in LISTS:
                copy[self._spend(keyword)] = self._list(place, keyword, depth, rests)
            elif keyword == "$ref":
                if target := place.document.resolve(schemas.text(place.schema, keyword)):
                    if target.name not in self._definitions:
                        self._definitions[self._spend(target.name)] = self._stub(target, 0)
                    copy[self._spend(keyword)] = self._spend(f"#/$defs/{target.name}")
            elif keyword in ("type", "required") or self.room > 0:
                copy |= self._other(place, keyword, value, depth)
        if rests:
            # A list that is cut short must not forbid what it omits.
            copy.pop("additionalProperties", None)
            copy["$comment"] = self._spend(f"More: {', '.join(rests)}")
        return copy

    def _other(self, place: Place, keyword: str, value: Any, depth: int) -> Schema:
        if len(keyword) > MAX_VALUE_BYTES:
            return {}
        if keyword in schemas.KEYED and isinstance(value, dict):
            value = {self._spend(key): self._child(place, one, depth) for key, one in value.items() if self.room > 0}
        elif keyword in schemas.UNKEYED and isinstance(value, list):
            value = [self._child(place, one, depth) for one in value if self.room > 0]
        elif keyword in schemas.UNKEYED:
            value = self._child(place, value, depth)
        elif keyword == "description" and isinstance(value, str):
            value = self._spend(comments.plain(value, MAX_VALUE_BYTES // 2))
        elif len(msgspec.json.encode(value)) <= max(MAX_VALUE_BYTES, self.room if keyword == "required" else 0):
            self._spend(value)
        else:
            return {}
        return {self._spend(keyword): value}

    def _list(self, place: Place, keyword: str, depth: int, rests: list[str]) -> Any:
        is_keyed = keyword == "properties"
        entries = schemas.properties(place.schema) if is_keyed else schemas.sequence(place.schema, keyword)
        kept: list[Any] = []
        for index in range(place.start, len(entries)):
            if kept and self.room <= 0:
                rests.append(place.rest(keyword, index).name)
                break
            entry = entries[index]
            if keyword in schemas.BRANCHES:
                kept.append(self._child(place, entry, depth))
            elif len(msgspec.json.encode(entry[0] if is_keyed else entry)) > MAX_VALUE_BYTES:
                continue
            elif is_keyed:
                kept.append((self._spend(entry[0]), self._child(place, entry[1], depth)))
            else:
                kept.append(self._spend(entry))
        return dict(kept) if is_keyed else kept
