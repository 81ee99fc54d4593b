"""The tools that a client sees. Their descriptions are all the prompt that a model gets."""

from typing import Any

from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import DEFAULT_SEARCH_LIMIT, MAX_SEARCH_LIMIT, CatalogView
from tenants.effects import Effect

MAX_NAMED_SOURCES = 50

INSTRUCTIONS = (
    "This server has many more tools than it lists. Find them with `search`, read their signatures with `get_schema`, "
    "then do the whole job in one `execute` script."
)

_SEARCH = """\
Find the tools that `execute` scripts can call. Describe the task in a few words, such as "refund an order". \
Answers one tool a line, best first, as `name(param, optional?): summary`. Without a query, lists the sources.
Sources: {sources}."""

_GET_SCHEMA = """\
Get the TypeScript signatures of tools, with their parameter and result types. \
Ask for all the tools that your script needs in one call, before you write it. \
A type that was left out for size reads `More<"NAME">`: pass NAME in `tools` to see it."""

_EXECUTE = """\
Run a JavaScript or TypeScript script that calls tools, and get back what it returns. Do the whole job in one script: \
chain calls, loop, filter and total in code, and return only what you need. Find tools with `search` first.

The script is the body of an async function:

  const {{ items }} = await callTool("source_list_items", {{ status: "open" }});
  const details = await Promise.all(items.map(({{ id }}) => callTool("source_get_item", {{ id }})));
  return details.filter((item) => item.late).map((item) => item.name);

- `await callTool(name, args)` gives the tool's result, already parsed. Calls under Promise.all run in parallel.
- A failed call throws an Error with a `.code`, which you can catch. If the script fails, the reply lists the writes \
that already ran: do not repeat them.
- A script can also call "search" and "get_schema" through callTool.
- `console.log` output comes back too. Nothing is kept between scripts.
- There is no network, file system or import: callTool is the only way out.
- Limits: {seconds:g} s, {calls} tool calls, {memory} MB. A long result is cut."""

_APPROVALS = """
- Some calls need a person's approval. The script then pauses with `approval_required`: give the user the link, and \
once they have decided, pass the reply's `execution` as `resume`. A rejected call throws `denied`."""


def list_tools(view: CatalogView) -> list[dict[str, Any]]:
    return [_search(view), _get_schema(), _execute(view), *map(_direct, view.always_visible.values())]


def _search(view: CatalogView) -> dict[str, Any]:
    counts = view.tool_counts.most_common(MAX_NAMED_SOURCES)
    sources = ", ".join(f"{name} ({count})" for name, count in sorted(counts)) or "none yet"
    more = ", and more" if len(view.tool_counts) > len(counts) else ""
    limit = f"How many tools to list: {DEFAULT_SEARCH_LIMIT} by default, {MAX_SEARCH_LIMIT} at most"
    return {
        "name": "search",
        "description": view.policy.search_description or _SEARCH.format(sources=sources + more),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "What you want to do, or a tool's name"},
                "limit": {"type": "integer", "minimum": 1, "description": limit},
            },
        },
        "annotations": _hints({Effect.READ}) | {"openWorldHint": False},
    }


def _get_schema() -> dict[str, Any]:
    return {
        "name": "get_schema",
        "description": _GET_SCHEMA,
        "inputSchema": {
            "type": "object",
            "properties": {
                "tools": {"type": "array", "items": {"type": "string"}, "description": "Names of tools or types"},
                "format": {"type": "string", "enum": ["typescript", "json"], "description": "json gives JSON Schemas"},
            },
            "required": ["tools"],
        },
        "annotations": _hints({Effect.READ}) | {"openWorldHint": False},
    }


def _execute(view: CatalogView) -> dict[str, Any]:
    policy = view.policy
    limits = {"seconds": policy.timeout_ms / 1000, "calls": policy.max_tool_calls, "memory": policy.memory_limit_mb}
    properties = {"script": {"type": "string", "description": "The script"}}
    if policy.may_hold_calls:
        properties["resume"] = {"type": "string", "description": "In place of a script: a paused execution's id"}
    return {
        "name": "execute",
        "description": _EXECUTE.format(**limits) + _APPROVALS * policy.may_hold_calls,
        # `script` is not required here, or a client that checks would refuse its other name, `code`.
        "inputSchema": {"type": "object", "properties": properties},
        "annotations": _hints({tool.effect for tool in view.tools.values()}),
    }


def _direct(tool: CatalogTool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": {**tool.input_schema, "type": "object"},
        "annotations": _hints({tool.effect}),
    }


def _hints(effects: set[Effect]) -> dict[str, bool]:
    read_only = effects <= {Effect.READ}
    return {"readOnlyHint": read_only, "destructiveHint": Effect.DESTRUCTIVE in effects, "idempotentHint": read_only}
