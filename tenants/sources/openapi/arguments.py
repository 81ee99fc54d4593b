"""Decides an operation's arguments: their schema for the model, and their places in a request."""

import re

from msgspec.structs import replace

from tenants.sources.config import HEADER_NAME
from tenants.sources.openapi.document import Document, Node, mapping, prose, sequence
from tenants.sources.openapi.parsing import DocumentError
from tenants.sources.openapi.route import Body, BodyKind, Field, Location, Slot, essence, is_json, is_text
from tenants.sources.openapi.schemas import Schemas
from tenants.sources.openapi.security import Security
from tenants.sources.openapi.styles import OVERRIDES

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")

_LOCATIONS: tuple[Location, ...] = ("path", "query", "header", "cookie")
_KINDS_BEST_FIRST: tuple[BodyKind, ...] = ("json", "form", "multipart", "raw")
_FORMS: dict[str, BodyKind] = {"application/x-www-form-urlencoded": "form", "multipart/form-data": "multipart"}
# Open to other properties, so that one tool's binary result can be passed to the next as it is.
_ENCODED_FILE = {
    "type": "object",
    "properties": {
        "data": {"type": "string", "description": "Base64"},
        "mimeType": {"type": "string"},
        "filename": {"type": "string"},
    },
    "required": ["data"],
}


class Arguments:
    def __init__(self, document: Document, schemas: Schemas, security: Security, path: str, operation: Node) -> None:
        self._document, self._schemas, self._security = document, schemas, security
        self._properties: Node = {}
        self._required: list[str] = []
        self.parameters: dict[str, Field] = {}
        self.filled: list[Slot] = []
        self._stated_media_type = ""
        self._add_parameters(path, operation["parameters"])
        self.body = self._add_body(document.resolve(operation.get("requestBody")), operation["method"])

    @property
    def schema(self) -> Node:
        required = {"required": self._required} if self._required else {}
        return {"type": "object", "properties": self._properties, **required, "additionalProperties": False}

    def _add(self, names: tuple[str, ...], schema: Node, *, required: bool) -> str:
        """Under the first of the names that is free."""
        name = next((name for name in names if name not in self._properties), names[-1])
        while name in self._properties:
            name += "_"
        self._properties[name] = schema
        if required:
            self._required.append(name)
        return name

    def _is_supplied(self, field: Field, description: str) -> bool:
        if slot := self._security.slot_of(field):
            self.filled.append(slot)
            return True
        return self._security.withholds(field, description)

    def _add_parameters(self, path: str, parameters: list[Node]) -> None:
        # The path decides which path parameters there are: documents both forget them and declare spare ones.
        declared = {parameter["name"]: parameter for parameter in parameters if parameter["in"] == "path"}
        for name in dict.fromkeys(PLACEHOLDER.findall(path)):
            self._add_parameter("path", declared.get(name, {"name": name, "schema": {"type": ["string", "integer"]}}))
        for parameter in parameters:
            if parameter["in"] not in _LOCATIONS:
                raise DocumentError(f"its parameter {parameter['name']} is in {parameter['in']}, which is no location")
            if parameter["in"] != "path":
                self._add_parameter(parameter["in"], parameter)

    def _add_parameter(self, location: Location, parameter: Node) -> None:
        name, written = parameter["name"], parameter.get("schema")
        if location in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
            raise DocumentError(f"{name!r} cannot be the name of a {location}")
        field = _styled(Field(name, location), parameter, "simple" if location in ("path", "header") else "form")
        for media_type, media in mapping(parameter.get("content")).items():
            written = mapping(media).get("schema")
            field = replace(field, style="json") if is_json(media_type) else field
        if (location, name.lower()) == ("header", "content-type"):
            stated = self._document.resolve_or_empty(written)
            self._stated_media_type = str(stated.get("default") or next(iter(sequence(stated.get("enum"))), ""))
        if not self._is_supplied(field, prose(parameter.get("description"))):
            schema = _described(self._schemas.convert(written), parameter)
            required = location == "path" or parameter.get("required") is True
            self.parameters[self._add((name, f"{location}_{name}"), schema, required=required)] = field

    def _add_body(self, request: Node, method: str) -> Body | None:
        content = {name: mapping(media) for name, media in mapping(request.get("content")).items()}
        if not content:
            return None
        kinds = {name: self._kind(name, media.get("schema")) for name, media in content.items()}
        media_type = min(kinds, key=lambda name: (_KINDS_BEST_FIRST.index(kinds[name]), name != "application/json"))
        kind, media = kinds[media_type], content[media_type]
        if kind == "raw":  # some documents give the exact type only in a Content-Type parameter
            media_type = self._stated_media_type or media_type
        if not media_type.isprintable():
            raise DocumentError(f"{media_type!r} is not a media type")
        if "*" in media_type:
            media_type = "application/json" if kind == "json" else ""
        body = Body(kind, media_type)
        if kind == "raw":
            text = {"type": "string", "description": f"The body, as {media_type}."}
            return self._add_whole(body, text if is_text(media_type) else _file({}), request)
        return self._add_structured(body, media, request, method)

    def _kind(self, media_type: str, schema: object) -> BodyKind:
        name = essence(media_type)
        if self._schemas.is_binary(schema):
            return "raw"
        if is_json(name) or name in ("*/*", "application/*"):
            return "json"
        return _FORMS.get(name, "raw")

    def _add_structured(self, body: Body, media: Node, request: Node, method: str) -> Body:
        fields = self._schemas.fields(media.get("schema"))
        encoding = {name: _encoding(name, mapping(how)) for name, how in mapping(media.get("encoding")).items()}
        properties, withheld, has_files = {}, [], False
        for name, written in fields.properties.items():
            node = self._document.resolve_or_empty(written)
            if body.kind != "json" and self._is_supplied(Field(name), prose(node.get("description"))):
                withheld.append(name)
            elif body.kind == "multipart" and (files := self._files(node)):
                properties[name], has_files = files, True
                encoding[name] = replace(encoding.get(name, Field(name)), style="file")
            else:
                properties[name] = self._schemas.convert(written)
        required = [
            name
            for name in fields.required
            if name in properties and not self._schemas.is_read_only(fields.properties[name])
        ]
        if body.kind != "json":
            withheld += sorted(OVERRIDES - fields.properties.keys())
        body = replace(body, withheld=withheld, encoding=encoding if body.kind != "json" else {})
        is_listed = fields.is_plain and (fields.properties or fields.is_closed)
        if is_listed and fields.properties.keys() >= set(fields.required) and not properties.keys() & self._properties:
            return self._add_flat(body, properties, required, request.get("required") is True, method)
        if has_files or len(properties) < len(fields.properties):
            closed = {"additionalProperties": False} if is_listed else {}
            whole = {"type": "object", "properties": properties, "required": required, **closed}
        else:
            whole = self._schemas.convert(media.get("schema"))
        return self._add_whole(body, whole, request)

    def _files(self, node: Node) -> Node | None:
        if self._schemas.is_binary(node):
            return _file(node)
        if self._schemas.is_binary(node.get("items")):
            return _described({"type": "array", "items": _file({})}, node)
        return None

    def _add_flat(self, body: Body, properties: Node, required: list[str], is_needed: bool, method: str) -> Body:
        required_names = set(required)
        for name, schema in properties.items():
            if name in required_names and not is_needed:
                schema["description"] = f"Required in any body. {schema.get('description', '')}".strip()
            self._add((name,), schema, required=is_needed and name in required_names)
        # Documents often forget to mark a body as required, and an empty object suits the server either way.
        is_sent_empty = is_needed or (not required and method in ("POST", "PUT", "PATCH") and body.kind != "multipart")
        return replace(body, fields=list(properties), required_fields=required, is_sent_empty=is_sent_empty)

    def _add_whole(self, body: Body, schema: Node, request: Node) -> Body:
        name = self._add(("body", "requestBody"), _described(schema, request), required=request.get("required") is True)
        return replace(body, argument=name)


def _styled(field: Field, written: Node, default: str) -> Field:
    style = str(written.get("style") or default)
    explode = written.get("explode", style == "form") is True
    return replace(field, style=style, explode=explode, allow_reserved=written.get("allowReserved") is True)


def _encoding(name: str, written: Node) -> Field:
    media_type = str(written.get("contentType", "")).partition(",")[0].strip()
    field = Field(name, media_type=media_type if "*" not in media_type and media_type.isprintable() else "")
    if written.keys() & {"style", "explode", "allowReserved"}:
        return _styled(field, written, "form")
    return replace(field, style="json") if is_json(media_type) else field


def _file(written: Node) -> Node:
    return _described({"anyOf": [{"type": "string", "description": "Text"}, _ENCODED_FILE]}, written)


def _described(schema: Node, written: Node) -> Node:
    if description := prose(written.get("description")):
        schema = schema | {"description": description}
    return schema | {"deprecated": True} if written.get("deprecated") is True else schema
