"""Turns the schemas of every OpenAPI version into JSON Schema 2020-12.

A malformed keyword is dropped: kept, it would leave the whole tool without validation.
"""

import json
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jsonschema_rs

from tenants.sources.openapi.document import Document, Node, mapping, prose, sequence
from tenants.sources.openapi.parsing import DocumentError

_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_FLAGS = ("uniqueItems", "readOnly", "writeOnly", "deprecated")
_TEXTS = ("format", "contentEncoding", "contentMediaType")
_SUBSCHEMAS = ("additionalProperties", "unevaluatedProperties", "propertyNames", "contains", "if", "then", "else")
_ANNOTATIONS = ("description", "default", "deprecated", "readOnly", "writeOnly")
_COMBINING = ("$ref", "allOf", "anyOf", "const", "not")
# An object with one of these is more than the sum of its fields.
_BINDING = ("oneOf", "anyOf", "not", "if", "enum", "const", "patternProperties", "minProperties", "maxProperties")


@dataclass
class Fields:
    """An object's properties as the document wrote them, with those that it inherits through allOf."""

    properties: Node = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    is_plain: bool = True  # nothing else constrains it, and it invites no other properties
    is_closed: bool = False


class Schemas:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._resolve = document.resolve_or_empty
        self._ignores_siblings = document.is_swagger or document.version.startswith("3.0")
        self._names: dict[str, str] = {}  # by reference
        self._taken: set[str] = set()
        self._pending: list[str] = []

    def definitions(self) -> Node:
        """Every shared type that the converted schemas reach."""
        definitions = {}
        for reference in self._pending:  # which grows meanwhile
            try:
                definitions[self._names[reference]] = self.convert(self._document.target(reference))
            except RecursionError:
                definitions[self._names[reference]] = {}
                self._document.warnings.append(f"{reference} nests too deeply, so any value passes for it")
        return definitions

    def fields(self, schema: Any) -> Fields:
        fields, parts, seen = Fields(), [schema], set()
        while parts:
            part = mapping(parts.pop())
            if isinstance(reference := part.get("$ref"), str):
                if reference in seen:
                    continue
                seen.add(reference)
                part = self._resolve(part)
            parts += reversed(sequence(part.get("allOf")))
            for name, value in mapping(part.get("properties")).items():
                fields.properties[name] = (
                    {"allOf": [fields.properties[name], value]} if name in fields.properties else value
                )
            fields.required += _names(part.get("required"))
            others = part.get("additionalProperties")
            fields.is_closed |= others is False
            is_object = "object" in (_types(part) or ["object"])
            fields.is_plain &= bool(part) and is_object and others in (None, False) and not part.keys() & _BINDING
        fields.required = list(dict.fromkeys(fields.required))
        return fields

    def is_read_only(self, schema: Any) -> bool:
        node = self._resolve(schema)
        return any(self._resolve(part).get("readOnly") is True for part in (node, *sequence(node.get("allOf"))))

    def is_binary(self, schema: Any) -> bool:
        node = self._resolve(schema)
        if "contentMediaType" in node and "contentEncoding" not in node:
            return _types(node) in ([], ["string"])
        return node.get("type") == "file" or "binary" in (node.get("format"), node.get("contentEncoding"))

    def convert(self, node: Any, read_only: frozenset[str] = frozenset()) -> Node:
        """`read_only` names the properties that an enclosing allOf has made so."""
        if not isinstance(node, dict):
            return {"not": {}} if node is False else {}
        if self._document.is_swagger and "type" not in node and (choices := _choices(node.get("items"))):
            # Swagger has no anyOf, and converters to it park one in the `items` of what is no array.
            node = node | {"items": None, "anyOf": choices}
        schema = _scalar_keywords(node)
        is_reference = isinstance(node.get("$ref"), str)
        if is_reference and self._ignores_siblings:
            schema = {key: value for key, value in schema.items() if key in _ANNOTATIONS}
        else:
            schema |= self._nested_keywords(node, read_only)
        if is_reference:
            schema |= self._reference(node["$ref"])
        return _or_null(schema) if node.get("nullable") is True or node.get("x-nullable") is True else schema

    def _nested_keywords(self, node: Node, read_only: frozenset[str]) -> Node:
        schema: Node = {}
        if "required" in node or "allOf" in node:
            read_only |= {name for name, value in self.fields(node).properties.items() if self.is_read_only(value)}
        if properties := mapping(node.get("properties")):
            schema["properties"] = {name: self.convert(value) for name, value in properties.items()}
        if required := [name for name in _names(node.get("required")) if name not in read_only]:
            schema["required"] = required
        if (patterns := mapping(node.get("patternProperties"))) and all(map(_is_pattern, patterns)):
            schema["patternProperties"] = {pattern: self.convert(value) for pattern, value in patterns.items()}
        if isinstance(items := node.get("items"), dict | list) and items:
            # No version allows a list here. Those who write one mostly mean a choice.
            schema["items"] = self.convert({"anyOf": items} if isinstance(items, list) else items)
        for key in (*_SUBSCHEMAS, "not"):
            if isinstance(value := node.get(key), dict | bool):
                schema[key] = value if isinstance(value, bool) else self.convert(value)
        if parts := sequence(node.get("prefixItems")):
            schema["prefixItems"] = [self.convert(part) for part in parts]
        if parts := sequence(node.get("allOf")):
            schema["allOf"] = [self.convert(part, read_only) for part in parts]
        # The branches of a real oneOf often overlap, so that it would refuse values that the API takes.
        for key in ("anyOf", "oneOf"):
            # OpenAPI 3.0 has no null type, so generators write that branch as a bare `nullable`.
            parts = [{"type": "null"} if part == {"nullable": True} else part for part in sequence(node.get(key))]
            if choices := [self.convert(part, read_only) for part in parts]:
                if "anyOf" in schema:
                    schema.setdefault("allOf", []).append({"anyOf": choices})
                else:
                    schema["anyOf"] = choices
        return schema

    def _reference(self, reference: str) -> Node:
        if reference not in self._names:
            try:
                self._document.resolve({"$ref": reference})
            except DocumentError as error:
                self._document.warnings.append(f"{error}, so any value passes for it")
                return {}
            name = stem = re.sub(r"[^A-Za-z0-9_.-]+", "_", reference.rpartition("/")[2]) or "Type"
            if name in self._taken:
                while (name := f"{stem}_{len(self._taken)}") in self._taken:
                    stem += "_"
            self._taken.add(name)
            self._names[reference] = name
            self._pending.append(reference)
        return {"$ref": f"#/$defs/{self._names[reference]}"}


def _scalar_keywords(node: Node) -> Node:
    schema: Node = {}
    if types := _types(node):
        schema["type"] = types[0] if len(types) == 1 else types
    if description := prose(node.get("description")):
        schema["description"] = description
    for key, value in node.items():
        if (
            key in ("const", "default")
            or (key in _COUNTS and type(value) is int and 0 <= value < 2**63)
            or (key in _BOUNDS and type(value) in (int, float))
            or (key == "multipleOf" and type(value) in (int, float) and value > 0)
            or (key in _FLAGS and value is True)
            or (key in _TEXTS and isinstance(value, str))
            or (key == "pattern" and isinstance(value, str) and _is_pattern(value))
        ):
            schema[key] = value
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if node.get(flag) is True and bound in schema:
            schema[flag] = schema.pop(bound)
    if values := sequence(node.get("enum")):
        if types == ["string"]:  # the author left out the quotes
            values = [json.dumps(value) if isinstance(value, int | float) else value for value in values]
        schema["enum"] = values
    return schema


def _types(node: Node) -> list[str]:
    written = sequence(node.get("type")) or [node.get("type")]
    return list(dict.fromkeys("string" if kind == "file" else kind for kind in written if kind in (*_TYPES, "file")))


def _choices(items: Any) -> list[Any]:
    return sequence(items) or sequence(mapping(items).get("anyOf"))


def _names(value: Any) -> list[str]:
    return list(dict.fromkeys(str(name) for name in sequence(value)))


def _or_null(schema: Node) -> Node:
    if schema.keys() & _COMBINING:
        notes = {key: schema.pop(key) for key in _ANNOTATIONS if key in schema}
        return {**notes, "anyOf": [*(schema["anyOf"] if list(schema) == ["anyOf"] else [schema]), {"type": "null"}]}
    if "type" in schema:
        schema["type"] = list(dict.fromkeys([*_types(schema), "null"]))
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


@lru_cache(maxsize=1024)
def _is_pattern(pattern: str) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern})
    except ValueError:
        return False
    return True
