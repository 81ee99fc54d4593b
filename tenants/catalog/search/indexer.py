"""Builds a tenant's indexes, and runs its searches off the event loop."""

import asyncio
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from tenants.catalog.search.model import load_model
from tenants.catalog.search.texts import ToolText
from tenants.catalog.search.vectors import read_vectors
from tenants.catalog.tool import CatalogTool

if TYPE_CHECKING:
    from tenants.catalog.search.index import SearchIndex

MAX_SEARCHES_PER_TENANT = 2  # at once, so that no tenant takes all of the threads

_THREADS = ThreadPoolExecutor(8, thread_name_prefix="search")
_indexers: weakref.WeakValueDictionary[int, "Indexer"] = weakref.WeakValueDictionary()


class Indexer:
    """Lives as long as any of its tenant's catalogs, so that each revision reads only the tools that changed."""

    def __init__(self, tenant_id: int) -> None:
        self._tenant_id = tenant_id
        self._texts: dict[tuple[str, str, str, str], ToolText] = {}
        self._turns = asyncio.Semaphore(MAX_SEARCHES_PER_TENANT)

    @staticmethod
    def of(tenant_id: int) -> "Indexer":
        return _indexers.setdefault(tenant_id, Indexer(tenant_id))

    def build(self, tools: Sequence[CatalogTool]) -> "SearchIndex":
        from tenants.catalog.search.index import SearchIndex  # slow to import, and most commands never search

        fields = [(tool.name, tool.own_name, tool.description, tool.input_json) for tool in tools]
        texts = [self._texts.get(field) or ToolText(*field) for field in fields]
        self._texts = dict(zip(fields, texts, strict=True))
        encoder = load_model()
        vectors = read_vectors(self._tenant_id, encoder, [text.passage for text in texts]) if encoder else None
        return SearchIndex(tools, texts, encoder, vectors)

    async def rank(self, index: "SearchIndex", query: str) -> Iterator[CatalogTool]:
        async with self._turns:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, index.rank, query)
