"""A tenant's enabled tools, as of one revision."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from tenants.catalog.tool import CatalogTool
from tenants.encryption import DecryptionError
from tenants.models import Source, Tenant, Tool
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
            rows = Tool.objects.filter(source=source, enabled=True).values_list(
                "name", "own_name", "description", "declared_effect", "input_schema", "output_schema"
            )
            for name, own_name, description, declared, input_json, output_json in rows:
                effect, assumed = source.effect_of(own_name, declared)
                tools[name] = CatalogTool(
                    name, source.name, own_name, description, effect, assumed, input_json, output_json
                )
        return cls(tools, specs)

    async def index(self) -> "SearchIndex":
        """Built in a thread, for the first search: scripts need not wait for it."""
        if self._index is None:
            self._index = spawn(asyncio.to_thread(self._build_index))
        return await asyncio.shield(self._index)

    def _build_index(self) -> "SearchIndex":
        from tenants.catalog.search import SearchIndex  # slow to import, and most commands never search

        return SearchIndex(list(self.tools.values()))


def _spec(source: Source) -> SourceSpec | DecryptionError:
    try:
        return source.spec()
    except DecryptionError as error:
        return error
