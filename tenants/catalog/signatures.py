"""Shows tools to a model."""

import json
import re
from typing import Any

from tenants.catalog.tool import CatalogTool

MAX_LISTED_PARAMETERS = 12
MAX_DEPTH = 4
_PRIMITIVES = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean", "null": "null"}


def search_line(tool: CatalogTool) -> str:
    """`name(param, optional?): summary`"""
    properties, required = _fields(tool.input_schema)
    names = [
        _key(name) + ("" if name in required else "?") for name in sorted(properties, key=lambda n: n not in required)
    ]
    if len(names) > MAX_LISTED_PARAMETERS:
        names[MAX_LISTED_PARAMETERS:] = ["…"]
    return f"{tool.name}({', '.join(names)}): {tool.summary}".rstrip()


def arguments_type(tool: CatalogTool) -> str:
    return _type(tool.input_schema, tool.input_schema, 0)


def signature(tool: CatalogTool) -> str:
    result = _type(tool.output_schema, tool.output_schema, 0) if tool.output_schema else "unknown"
    comment = f"{tool.description} ({tool.effect.value})".replace("*/", "* /")
    return f"/** {comment} */\ncallTool({json.dumps(tool.name)}, args: {arguments_type(tool)}): Promise<{result}>"


def _fields(schema: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    properties, required = schema.get("properties"), schema.get("required")
    return properties if isinstance(properties, dict) else {}, required if isinstance(required, list) else []


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_$][\w$]*", name) else json.dumps(name)


def _type(schema: Any, root: dict[str, Any], depth: int) -> str:
    if not isinstance(schema, dict) or depth > 2 * MAX_DEPTH:
        return "unknown"
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        return _type(target, root, depth + 1)
    if isinstance(values := schema.get("enum"), list):
        return " | ".join(map(json.dumps, values))
    kind = schema.get("type")
    options = (
        [{**schema, "type": one} for one in kind]
        if isinstance(kind, list)
        else schema.get("anyOf") or schema.get("oneOf")
    )
    if isinstance(options, list):
        return " | ".join(dict.fromkeys(_type(option, root, depth + 1) for option in options))
    if kind == "array":
        return f"Array<{_type(schema.get('items'), root, depth + 1)}>"
    properties, required = _fields(schema)
    if kind != "object" and not properties:
        return _PRIMITIVES.get(str(kind), "unknown")
    members = (
        f"{_key(name)}{'' if name in required else '?'}: {_type(member, root, depth + 2)}"
        for name, member in properties.items()
    )
    return "{" + "; ".join(members) + "}"
