"""Rewrites the parts of a Swagger 2.0 document as OpenAPI 3 has them."""

from urllib.parse import urlsplit

from tenants.sources.openapi.document import Document, Node, mapping, sequence
from tenants.sources.openapi.route import essence

_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def upgraded(document: Document, operation: Node) -> Node:
    """`operation` has its parameters resolved."""

    def media_types(key: str) -> list[str]:
        return [str(kind) for kind in sequence(operation.get(key, document.root.get(key)))] or ["application/json"]

    parameters, form, body = [], [], None
    for parameter in operation["parameters"]:
        if parameter["in"] == "body":
            content = {kind: {"schema": parameter.get("schema")} for kind in media_types("consumes")}
            body = parameter | {"content": content}
        elif parameter["in"] == "formData":
            form.append(parameter)
        else:
            parameters.append(parameter | _style(parameter) | {"schema": parameter.get("schema", parameter)})
    responses = {}
    for status, written in mapping(operation.get("responses")).items():
        if status.startswith("2"):
            schema = document.resolve_or_empty(written).get("schema")
            responses[status] = {"content": {kind: {"schema": schema} for kind in media_types("produces") if schema}}
    body = _form_body(form, media_types("consumes")) if form else body
    return operation | {"parameters": parameters, "requestBody": body, "responses": responses}


def server_url(root: Node, document_url: str) -> str:
    path = "/" + str(root.get("basePath") or "").lstrip("/")
    if not root.get("host"):
        return path
    schemes = sequence(root.get("schemes")) or [urlsplit(document_url).scheme]
    return f"{'http' if 'http' in schemes and 'https' not in schemes else 'https'}://{root['host']}{path}"


def _style(parameter: Node) -> Node:
    written = str(parameter.get("collectionFormat"))
    plain = "simple" if parameter["in"] in ("path", "header") else "form"
    return {"style": _STYLES.get(written, plain), "explode": written == "multi"}


def _form_body(fields: list[Node], consumes: list[str]) -> Node:
    kinds = [essence(kind) for kind in consumes]
    is_multipart = any(field.get("type") == "file" for field in fields) or (_MULTIPART in kinds and _FORM not in kinds)
    required = [field["name"] for field in fields if field.get("required") is True]
    schema = {"type": "object", "properties": {field["name"]: field for field in fields}, "required": required}
    encoding = {field["name"]: _style(field) for field in fields if field.get("type") == "array"}
    content = {_MULTIPART if is_multipart else _FORM: {"schema": schema, "encoding": encoding}}
    return {"required": bool(required), "content": content}
