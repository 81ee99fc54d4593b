"""Finds a document's operations, names them and filters them."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tenants.sources.config import OpenApiConfig
from tenants.sources.openapi import swagger
from tenants.sources.openapi.document import Document, Node, mapping, sequence
from tenants.sources.openapi.parsing import DocumentError

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
MAX_NAME_CHARS = 80  # with the longest name of a source, that is within the 128 that MCP allows


@dataclass
class Operation:
    method: str
    path: str
    written: Node
    path_item: Node
    name: str = ""

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tags(self) -> list[str]:
        return [str(tag) for tag in sequence(self.written.get("tags"))]

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(text, pattern) for text in (self.name, self.label, *self.tags))

    def resolved(self, document: Document) -> Node:
        """As OpenAPI 3, with its method and with what it inherits from its path."""
        parameters = {}
        for written in (*sequence(self.path_item.get("parameters")), *sequence(self.written.get("parameters"))):
            parameter = document.resolve(written)
            if parameter.get("name") in (None, "") or not isinstance(parameter.get("in"), str):
                raise DocumentError("one of its parameters lacks `name` or `in`")
            name = str(parameter["name"])
            key = parameter["in"], name.lower() if parameter["in"] == "header" else name
            parameters[key] = parameter | {"name": name}
        servers = self.written.get("servers") or self.path_item.get("servers")
        node = self.written | {"method": self.method, "parameters": list(parameters.values()), "servers": servers}
        return swagger.upgraded(document, node) if document.is_swagger else node


def select_operations(document: Document, config: OpenApiConfig) -> list[Operation]:
    operations = list(_find(document))
    _name(operations)  # before filtering, so that a filter renames nothing
    for setting, patterns in (("include", config.include), ("exclude", config.exclude)):
        for pattern in patterns:
            if not any(operation.matches(pattern) for operation in operations):
                document.warnings.append(f"{pattern} in {setting} matches no operation")
    return [
        operation
        for operation in operations
        if any(map(operation.matches, config.include or ["*"])) and not any(map(operation.matches, config.exclude))
    ]


def _find(document: Document) -> Iterator[Operation]:
    for path, written in mapping(document.root.get("paths")).items():
        if path.startswith("x-"):
            continue
        try:
            item = document.resolve(written)
        except DocumentError as error:
            document.warnings.append(f"{path} is left out: {error}")
            continue
        for method, operation in item.items():
            if method in METHODS and isinstance(operation, dict):
                yield Operation(method.upper(), path, operation, item)
            elif method in METHODS:
                document.warnings.append(f"{method.upper()} {path} is left out: it is not a mapping")


def _name(operations: list[Operation]) -> None:
    for operation in operations:
        from_path = re.sub(r"\{([^{}]*)\}", r"by_\1", f"{operation.method.lower()}/{operation.path}")
        operation.name = _plain(str(operation.written.get("operationId") or "")) or _plain(from_path)
    uses = Counter(operation.name for operation in operations)
    for operation in operations:
        # Every holder of a shared name gives it up, or reordering the document would pass it to another operation.
        if uses[operation.name] > 1 or len(operation.name) > MAX_NAME_CHARS:
            suffix = hashlib.sha256(operation.label.encode()).hexdigest()[:8]
            operation.name = f"{operation.name[: MAX_NAME_CHARS - 9]}_{suffix}"


def _plain(name: str) -> str:
    return "_".join(re.findall(r"[\w.-]+", name))
