"""A tenant's enabled tools, as of one revision."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Self

from django.db.models import QuerySet

from tenants.catalog.definitions import SharedDefinitions
from tenants.catalog.search.indexer import Indexer
from tenants.catalog.search.model import loaded_model
from tenants.catalog.tool import CatalogTool
from tenants.database import in_thread
from tenants.encryption import DecryptionError
from tenants.models import Source, SourceData, Tenant, Tool
from tenants.sources.config import SourceSpec
from tenants.tasks import spawn

if TYPE_CHECKING:
    from tenants.catalog.search.index import SearchIndex


class Catalog:
    def __init__(
        self, tenant_id: int, tools: Mapping[str, CatalogTool], sources: Mapping[str, SourceSpec | DecryptionError]
    ) -> None:
        self.tools = tools
        self.sources = sources
        self._indexer = Indexer.of(tenant_id)
        self._index: asyncio.Task[SearchIndex] | None = None

    @classmethod
    def load(cls, tenant: Tenant) -> Self:
        tools: dict[str, CatalogTool] = {}
        specs: dict[str, SourceSpec | DecryptionError] = {}
        for source in tenant.source_set.filter(enabled=True):
            specs[source.name] = _spec(source)
            tools.update((tool.name, tool) for tool in read_tools(source, Tool.objects.filter(enabled=True)))
        return cls(tenant.pk, tools, specs)

    async def search(self, query: str) -> Iterator[CatalogTool]:
        """The tools that match, best first."""
        return await self._indexer.rank(await self.index(), query)

    async def index(self) -> "SearchIndex":
        """Built in a thread, for the first search: scripts need not wait for it."""
        if self._index is None or _is_outdated(self._index):
            self._index = spawn(in_thread(self._indexer.build)(list(self.tools.values())))
        return await asyncio.shield(self._index)


def _is_outdated(build: "asyncio.Task[SearchIndex]") -> bool:
    """It failed, or the model has arrived since."""
    return build.done() and (build.exception() is not None or build.result().encoder is not loaded_model())


def read_definitions(source: Source) -> SharedDefinitions:
    json = SourceData.objects.filter(source=source).values_list("definitions", flat=True).first()
    return SharedDefinitions(source.name, json or "")


def read_tools(source: Source, rows: QuerySet[Tool]) -> Iterator[CatalogTool]:
    """Those of `rows` that belong to the source."""
    shared = read_definitions(source)
    columns = ("name", "own_name", "description", "declared_effect", "effect_override")
    rows = rows.filter(source=source)
    for name, own_name, description, declared, override, *texts in rows.values_list(
        *columns, "input_schema", "output_schema", "route"
    ):
        effect, assumed = source.effect_of(own_name, declared, override)
        input_json, output_json, route_json = texts
        yield CatalogTool(
            name,
            source.name,
            own_name,
            description,
            effect,
            assumed,
            input_json,
            output_json,
            route_json,
            shared,
            source.tenant_id,
        )


def _spec(source: Source) -> SourceSpec | DecryptionError:
    try:
        return source.spec()
    except DecryptionError as error:
        return error
