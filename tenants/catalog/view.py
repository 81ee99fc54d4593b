"""A catalog as one policy lets a model see it: the work of `search` and `get_schema`."""

import asyncio
import difflib
import itertools
import re
from collections import Counter
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

from tenants.catalog import signatures
from tenants.catalog.catalog import Catalog
from tenants.catalog.names import NAME, Place, owner_prefix
from tenants.catalog.observing import observed_schemas
from tenants.catalog.signatures import ToolTypes
from tenants.catalog.tool import CatalogTool
from tenants.rules import Decision, PolicySpec
from tenants.sources.base import CallError

DISCOVERY_TOOLS = ("search", "get_schema")
MAX_REPLY_CHARS = 30_000  # of any reply to a model
MAX_QUERY_CHARS = 2000
MAX_SEARCH_LIMIT = 50
DEFAULT_SEARCH_LIMIT = 8
MAX_SCHEMAS = 50
MAX_CORRECTIONS = 5
MAX_NAME_CHARS = 500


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
        self._decisions: dict[str, Decision] = {}

    def decision(self, tool: CatalogTool) -> Decision:
        """For any call of it. Rules are then matched once, however many there are."""
        if tool.name not in self._decisions:
            self._decisions[tool.name] = self.policy.decide(tool.name, tool.effect)
        return self._decisions[tool.name]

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
            names = [asked.tools] if isinstance(asked.tools, str) else asked.tools
            return await self._schemas(names, asked.format == "json")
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

    async def _schemas(self, names: list[str], as_json: bool) -> str:
        observed = await observed_schemas([tool for name in names if (tool := self._tool_meant(name))])
        # Off the event loop, since the first look at a source's shared types can mean reading megabytes.
        return await asyncio.to_thread(self._write_schemas, list(dict.fromkeys(names)), observed, as_json)

    def _write_schemas(self, names: list[str], observed: dict[str, str], as_json: bool) -> str:
        found = {name: self._look_up(name, observed) for name in names}
        asked = [one for one in found.values() if one]
        missing = [name[:200] for name, one in found.items() if not one][:MAX_CORRECTIONS]
        if not asked:
            raise self._unknown(missing[0])
        notes = {name: self._unknown(name).message for name in missing}
        write, room = signatures.as_json if as_json else signatures.as_typescript, signatures.budget(len(asked))
        while len(reply := write(asked, notes, room)) > MAX_REPLY_CHARS and room > 1:
            room //= 2  # very long names or escapes can overrun the budget by more than its margin
        return reply

    def _unknown(self, name: str) -> CallError:
        if NAME.fullmatch(name):
            return CallError("unknown_tool", f"There is no type named {name!r}. Ask for its tool again.")
        return self.unknown_tool(name)

    def _tool_meant(self, name: str) -> CatalogTool | None:
        """The tool of this name, or the one that owns the type of this name."""
        parsed = NAME.fullmatch(name[:MAX_NAME_CHARS])
        return self._by_prefix.get(parsed["owner"]) if parsed else self.tools.get(name)

    def _look_up(self, name: str, observed: dict[str, str]) -> ToolTypes | Place | None:
        parsed = NAME.fullmatch(name[:MAX_NAME_CHARS])
        if tool := self._tool_meant(name):
            types = ToolTypes(tool, observed.get(tool.name, ""))
            return types.names.find(parsed) if parsed else types
        return self._shared_type(parsed) if parsed else None

    def _shared_type(self, name: re.Match[str]) -> Place | None:
        """A type that only hidden tools use is hidden with them."""
        source = next((source for source in self.tool_counts if owner_prefix(source) == name["owner"]), None)
        tools = [tool for tool in self.tools.values() if tool.source == source]
        document = tools[0].definitions.document if tools else None
        place = document.names.find(name) if document else None
        if place is None:
            return None
        schemas = (schema for tool in tools for schema in (tool.input_json, tool.output_json))
        return place if place.definition in tools[0].definitions.reached_from(schemas) else None

    @cached_property
    def _by_prefix(self) -> dict[str, CatalogTool]:
        return {owner_prefix(name): tool for name, tool in self.tools.items()}
