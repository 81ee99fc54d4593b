"""A tenant's enabled tools, as of one revision."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Self

from django.db.models import QuerySet

from tenants.catalog.definitions import SharedDefinitions
from tenants.catalog.tool import CatalogTool
from tenants.encryption import DecryptionError
from tenants.models import Source, SourceData, Tenant, Tool
from tenants.sources.config import SourceSpec
from tenants.tasks import spawn

if TYPE_CHECKING:
    from tenants.catalog.search import SearchIndex


class Catalog:
    def __init__(self, tools: Mapping[str, CatalogTool], sources: Mapping[str, SourceSpec | DecryptionError]) -> None:
        self.tools = tools
        self.sources = sources
        self._index: asyncio.Task[SearchIndex] | None = None

    @classmethod
    def load(cls, tenant: Tenant) -> Self:
        tools: dict[str, CatalogTool] = {}
        specs: dict[str, SourceSpec | DecryptionError] = {}
        for source in tenant.source_set.filter(enabled=True):
            specs[source.name] = _spec(source)
            tools.update((tool.name, tool) for tool in read_tools(source, Tool.objects.filter(enabled=True)))
        return cls(tools, specs)

    async def index(self) -> "SearchIndex":
        """Built in a thread, for the first search: scripts need not wait for it."""
        if self._index is None:
            self._index = spawn(asyncio.to_thread(self._build_index))
        return await asyncio.shield(self._index)

    def _build_index(self) -> "SearchIndex":
        from tenants.catalog.search import SearchIndex  # slow to import, and most commands never search

        return SearchIndex(list(self.tools.values()))


def read_tools(source: Source, rows: QuerySet[Tool]) -> Iterator[CatalogTool]:
    """Those of `rows` that belong to the source."""
    shared = SharedDefinitions(
        SourceData.objects.filter(source=source).values_list("definitions", flat=True).first() or ""
    )
    columns = ("name", "own_name", "description", "declared_effect", "input_schema", "output_schema", "route")
    for name, own_name, description, declared, *texts in rows.filter(source=source).values_list(*columns):
        effect, assumed = source.effect_of(own_name, declared)
        input_json, output_json, route_json = texts
        yield CatalogTool(
            name, source.name, own_name, description, effect, assumed, input_json, output_json, route_json, shared
        )


def _spec(source: Source) -> SourceSpec | DecryptionError:
    try:
        return source.spec()
    except DecryptionError as error:
        return error
