"""A catalog as one policy lets a model see it: the work of `search` and `get_schema`."""

import difflib
import itertools
from collections import Counter
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from tenants.catalog import signatures
from tenants.catalog.catalog import Catalog
from tenants.catalog.tool import CatalogTool
from tenants.rules import PolicySpec
from tenants.sources.base import CallError

DISCOVERY_TOOLS = ("search", "get_schema")
MAX_REPLY_CHARS = 30_000  # of any reply to a model
MAX_QUERY_CHARS = 2000
MAX_SEARCH_LIMIT = 50
DEFAULT_SEARCH_LIMIT = 8
MAX_SCHEMAS = 50


class _Search(msgspec.Struct):
    query: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class _GetSchema(msgspec.Struct):
    tools: str | Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_SCHEMAS)]
    format: Literal["typescript", "json"] | None = None


class CatalogView:
    def __init__(self, catalog: Catalog, policy: PolicySpec) -> None:
        self.catalog = catalog
        self.policy = policy

    def permits(self, tool: CatalogTool) -> bool:
        return self.policy.decide(tool.name, tool.effect).allowed

    @cached_property
    def tools(self) -> dict[str, CatalogTool]:
        """Those that can run."""
        return {name: tool for name, tool in self.catalog.tools.items() if self.permits(tool)}

    @cached_property
    def always_visible(self) -> dict[str, CatalogTool]:
        named = (self.catalog.tools.get(name) for name in self.policy.always_visible)
        return {tool.name: tool for tool in named if tool and self.permits(tool)}

    @cached_property
    def tool_counts(self) -> Counter[str]:
        return Counter(tool.source for tool in self.tools.values())

    async def discover(self, name: str, arguments: dict[str, Any]) -> str:
        """Answer one of DISCOVERY_TOOLS. Raises CallError."""
        try:
            if name == "search":
                search = msgspec.convert(arguments, _Search, strict=False)
                return await self._search(search.query or "", search.limit or DEFAULT_SEARCH_LIMIT)
            asked = msgspec.convert(arguments, _GetSchema)
            return self._schemas([asked.tools] if isinstance(asked.tools, str) else asked.tools, asked.format == "json")
        except msgspec.ValidationError as error:
            raise CallError("invalid_arguments", f"Bad arguments for {name}: {error}.") from None

    def unknown_tool(self, name: str) -> CallError:
        near = self._near_names(name)
        advice = f"Did you mean {' or '.join(near)}?" if near else "Find tools with search."
        return CallError("unknown_tool", f"There is no tool named {name[:200]!r}. {advice}")

    def _near_names(self, name: str) -> list[str]:
        wanted = name[:200].lower()
        if without_source := [tool.name for tool in self.tools.values() if tool.own_name.lower() == wanted]:
            return without_source[:3]
        # difflib is too slow for thousands of names, so it sees only those that share the most fragments.
        fragments = [wanted[start : start + 4] for start in range(0, len(wanted), 4)][:12]
        shared = Counter(known for fragment in fragments for known, lowered in self._lowered if fragment in lowered)
        return difflib.get_close_matches(name[:200], [known for known, _ in shared.most_common(30)])

    @cached_property
    def _lowered(self) -> list[tuple[str, str]]:
        return [(name, name.lower()) for name in self.tools]

    async def _search(self, query: str, limit: int) -> str:
        query = query.strip()[:MAX_QUERY_CHARS]
        if not query:
            return self._sources()
        ranked = filter(self.permits, await self.catalog.search(query))
        found = itertools.islice(ranked, min(limit, MAX_SEARCH_LIMIT))
        lines = "\n".join(signatures.search_line(tool)[: MAX_REPLY_CHARS // MAX_SEARCH_LIMIT - 1] for tool in found)
        return lines or f"No tool matches. Try other words, or a source's name.\n{self._sources()}"

    def _sources(self) -> str:
        lines = (f"{source}: {count} tool{'s' * (count != 1)}" for source, count in self.tool_counts.items())
        return "\n".join(lines)[:MAX_REPLY_CHARS] or "There are no tools yet."

    def _schemas(self, names: list[str], as_json: bool) -> str:
        names = list(dict.fromkeys(names))
        known = [self.tools[name] for name in names if name in self.tools]
        missing = [name for name in names if name not in self.tools]
        if not known:
            raise self.unknown_tool(missing[0])
        notes = {name[:200]: self.unknown_tool(name).message for name in missing[:5]}
        entries, room = [], MAX_REPLY_CHARS - 4000
        for tool in known:
            entry = _json_entry(tool) if as_json else signatures.signature(tool)
            if len(entry) <= room:
                entries.append(entry)
                room -= len(entry)
            else:
                notes[tool.name] = f"No room for {tool.name}. Ask for fewer tools at once."
        if as_json:
            entries += (msgspec.json.encode({"name": name, "error": note}).decode() for name, note in notes.items())
            return f"[{','.join(entries)}]"
        return "\n\n".join([*entries, *(f"// {note}" for note in notes.values())])


def _json_entry(tool: CatalogTool) -> str:
    entry = {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
    return msgspec.json.encode(entry | ({"outputSchema": tool.output_schema} if tool.output_schema else {})).decode()
