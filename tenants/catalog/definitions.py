"""The types that one source's tools share. They are stored once, since each tool can reach megabytes of them."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec

from tenants.catalog.names import Document, Names
from tenants.catalog.schemas import mapping

_REFERENCE = re.compile(rb'"\$ref":"#/\$defs/([^"/]+)')


class SharedDefinitions:
    def __init__(self, source: str, json: str) -> None:
        self._source = source
        self._json = json
        self._read: dict[str, tuple[Any, list[str]]] = {}

    @cached_property
    def _raw(self) -> dict[str, msgspec.Raw]:
        return msgspec.json.decode(self._json or "{}", type=dict[str, msgspec.Raw])

    @cached_property
    def document(self) -> Document | None:
        """All of them, with their parts named."""
        if not self._json:
            return None
        return Document({"$defs": msgspec.json.decode(self._json)}, "Definitions", Names(self._source))

    def complete(self, schema_json: str) -> dict[str, Any]:
        """The schema, with every shared type that it reaches under its own `$defs`."""
        schema = msgspec.json.decode(schema_json, type=dict[str, Any])
        reached = self.reached_from([schema_json])
        return {**schema, "$defs": reached | mapping(schema, "$defs")} if reached else schema

    def reached_from(self, schema_jsons: Iterable[str]) -> dict[str, Any]:
        reached: dict[str, Any] = {}
        wanted = [name for json in schema_jsons for name in _references(json.encode())] if self._json else []
        for name in wanted:
            if name not in reached and name in self._raw:
                reached[name], further = self._definition(name)
                wanted += further
        return reached

    def _definition(self, name: str) -> tuple[Any, list[str]]:
        if name not in self._read:
            self._read[name] = msgspec.json.decode(self._raw[name]), _references(bytes(self._raw[name]))
        return self._read[name]


def _references(json: bytes) -> list[str]:
    return [name.decode() for name in dict.fromkeys(_REFERENCE.findall(json))]
