"""Turns a document into tools. This is slow for a large one, so it belongs in a thread."""

from functools import partial
from urllib.parse import urljoin

import msgspec
from django.core.exceptions import ValidationError

from tenants.effects import Effect
from tenants.progress import report
from tenants.sources.addresses import check_url
from tenants.sources.base import MAX_DOCUMENT_BYTES, MAX_TOOLS, Listing, ToolListing
from tenants.sources.config import OpenApiConfig
from tenants.sources.credentials import Credentials
from tenants.sources.openapi import swagger
from tenants.sources.openapi.arguments import PLACEHOLDER, Arguments
from tenants.sources.openapi.document import Document, Node, mapping, prose, sequence
from tenants.sources.openapi.operations import Operation, select_operations
from tenants.sources.openapi.parsing import DocumentError
from tenants.sources.openapi.request import climbs
from tenants.sources.openapi.route import Route, is_json, is_text
from tenants.sources.openapi.schemas import Schemas
from tenants.sources.openapi.security import Security

MAX_LISTING_BYTES = 4 * MAX_DOCUMENT_BYTES  # one large parameter can be referred to by every operation
MAX_WARNINGS = 50

_EFFECTS = {"GET": Effect.READ.value, "HEAD": Effect.READ.value, "DELETE": Effect.DESTRUCTIVE.value}


def list_operations(source: str, config: OpenApiConfig, credentials: Credentials, data: bytes, url: str) -> Listing:
    """`url` is where the document came from, if not from a file. Raises DocumentError."""
    document = Document(data, partial(report, f"Reading {source}"))
    operations = select_operations(document, config)
    if len(operations) > MAX_TOOLS:
        raise DocumentError(f"it has over {MAX_TOOLS:,} operations. Choose some with `include`")
    maker = _ToolMaker(document, config, credentials, url)
    tools, problems, size = [], [], 0
    for done, operation in enumerate(operations, 1):
        try:
            tools.append(maker.tool(operation))
            size += len(msgspec.json.encode(tools[-1]))
        except (DocumentError, RecursionError) as error:
            problems.append(f"{operation.label} is left out: {error}")
        if size > MAX_LISTING_BYTES:
            raise DocumentError(f"its tools take over {MAX_LISTING_BYTES >> 20} MiB. Choose some with `include`")
        report(f"Importing {source}", done, len(operations))
    if problems and not tools:
        raise DocumentError(f"none of its operations can be used. {problems[0]}")
    definitions = maker.schemas.definitions()
    for key in credentials.auth.keys() - maker.known_auth:
        schemes = ", ".join(maker.security.schemes) or "none"
        problems.insert(0, f"auth.{key} is never sent, since it names no parameter or security scheme ({schemes})")
    warnings = list(dict.fromkeys(problems + document.warnings))
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"its document has {len(warnings) - MAX_WARNINGS} more problems"]
    return Listing(tools, definitions, warnings)


class _ToolMaker:
    def __init__(self, document: Document, config: OpenApiConfig, credentials: Credentials, url: str) -> None:
        self._document, self._config, self._url = document, config, url
        self.schemas = Schemas(document)
        self.security = Security(document, credentials)
        self.known_auth = set(self.security.schemes)

    def tool(self, operation: Operation) -> ToolListing:
        node = operation.resolved(self._document)
        path = "/" + operation.path.partition("#")[0].removeprefix("/")  # a fragment only tells two operations apart
        if climbs(path.partition("?")[0]):
            raise DocumentError("its path climbs out of the API")
        arguments = Arguments(self._document, self.schemas, self.security, path, node)
        self.known_auth |= {slot.key for slot in arguments.filled}
        accept, output = self._result(node)
        route = Route(
            method=operation.method,
            path=path,
            server=self._server(operation, node),
            parameters=arguments.parameters,
            body=arguments.body,
            accept=accept,
            security=self.security.alternatives(node),
            filled=arguments.filled,
        )
        effect = _EFFECTS.get(operation.method, "")
        return ToolListing(
            operation.name, _description(operation), arguments.schema, output, effect, msgspec.to_builtins(route)
        )

    def _result(self, node: Node) -> tuple[str, Node | None]:
        """The media type to ask for, and the result's schema."""
        accept, schemas, is_unknown = "", [], False
        for status, response in mapping(node.get("responses")).items():
            if not status.startswith("2"):
                continue
            content = mapping(self._document.resolve_or_empty(response).get("content"))
            media_type = next((name for name in content if is_json(name) or name == "*/*"), None)
            written = mapping(content.get(media_type or "")).get("schema")
            if media_type and media_type.isprintable() and not self.schemas.is_binary(written):
                accept, schema = accept or media_type, self.schemas.convert(written)
            elif content:
                schema = {"type": "string"} if all(map(is_text, content)) else {}
            else:
                schema = {"type": "null"} if status == "204" else {}
            is_unknown |= not schema and bool(content)
            if schema and schema not in schemas:
                schemas.append(schema)
        if is_unknown or not schemas or node["method"] == "HEAD":
            return accept, None
        return accept, schemas[0] if len(schemas) == 1 else {"anyOf": schemas}

    def _server(self, operation: Operation, node: Node) -> str:
        root = self._document.root
        if self._config.base_url:
            if node["servers"] and node["servers"] != root.get("servers"):
                self._document.warnings.append(f"{operation.label} names a server of its own, but goes to base_url")
            return ""
        if self._document.is_swagger:
            url = swagger.server_url(root, self._url)
        else:
            url = self._filled_in(mapping(next(iter(sequence(node["servers"] or root.get("servers"))), None)))
        try:
            url = urljoin(self._url.partition("?")[0], url)
            check_url("server", url)
        except (ValidationError, ValueError):
            raise DocumentError("it has no server with a whole address. Set `base_url`") from None
        return url

    def _filled_in(self, server: Node) -> str:
        defaults = {name: mapping(value).get("default") for name, value in mapping(server.get("variables")).items()}
        values = defaults | self._config.server_variables
        url = str(server.get("url") or "/")
        for name in self._config.server_variables:
            if f"{{{name}}}" not in url:
                self._document.warnings.append(f"the server {url} has no variable {name}")
        if missing := [name for name in PLACEHOLDER.findall(url) if values.get(name) is None]:
            raise DocumentError(f"its server needs a value for {missing[0]}. Set it in `server_variables`")
        return PLACEHOLDER.sub(lambda match: str(values[match[1]]), url)


def _description(operation: Operation) -> str:
    summary, details = (
        prose(operation.written.get(key) or operation.path_item.get(key)) for key in ("summary", "description")
    )
    paragraphs = (
        "" if details.startswith(summary) else summary,
        details,
        operation.label + (f" ({', '.join(operation.tags)})" if operation.tags else ""),
    )
    return ("Deprecated. " if operation.written.get("deprecated") is True else "") + "\n\n".join(
        filter(None, paragraphs)
    )
