"""A parsed document, and the references within it. No reference leads outside."""

import html
import re
from typing import Any
from urllib.parse import unquote

from tenants.sources.openapi.parsing import DocumentError, Progress, parse

Node = dict[str, Any]

_BLOCK_TAG = re.compile(r"</?(?:p|div|ul|ol)>|<(?:br ?/?|li)>")
_INLINE_TAG = re.compile(r"</?(?:a|b|i|em|strong|code|span|li)(?: [^<>]{0,500})?>")


class Document:
    def __init__(self, data: bytes, progress: Progress) -> None:
        self.root = mapping(parse(data, progress))
        self.version = str(self.root.get("openapi") or self.root.get("swagger"))
        if self.version.partition(".")[0] not in ("2", "3"):
            raise DocumentError("it is not Swagger 2.0 or OpenAPI 3, since it has no such `swagger` or `openapi` field")
        self.is_swagger = self.version.startswith("2")
        self.warnings: list[str] = []

    def target(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise DocumentError(f"the $ref {reference} is not a path within the document")
        node: Any = self.root
        try:
            for step in unquote(reference[2:]).split("/"):
                node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise DocumentError(f"the $ref {reference} leads nowhere") from None
        return node

    def resolve(self, value: Any) -> Node:
        """What `value` stands for. The fields beside a $ref override those of its target."""
        node, seen = mapping(value), set()
        while isinstance(reference := node.get("$ref"), str):
            if reference in seen:
                raise DocumentError(f"the $ref {reference} leads back to itself")
            seen.add(reference)
            node = mapping(self.target(reference)) | {key: item for key, item in node.items() if key != "$ref"}
        return node

    def resolve_or_empty(self, value: Any) -> Node:
        """For the parts that a tool can do without."""
        try:
            return self.resolve(value)
        except DocumentError:
            return {}


def mapping(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def prose(value: Any) -> str:
    """A description without its HTML, which would only cost tokens."""
    text = value if isinstance(value, str) else ""
    if "<" in text:
        text = html.unescape(_INLINE_TAG.sub("", _BLOCK_TAG.sub("\n", text)))
        text = re.sub(r"\n{3,}", "\n\n", text)
    return text.strip()
