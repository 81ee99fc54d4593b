"""The tenant as this server has it in memory, which is what a model meets."""

from collections.abc import Iterator

from asgiref.sync import async_to_sync
from django.http import Http404

from codemode_platform.console.pages import Page
from tenants.catalog.catalog import Catalog
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import MAX_QUERY_CHARS
from tenants.snapshot import Snapshot


def snapshot_of(page: Page) -> Snapshot:
    tenant = async_to_sync(page.executor.registry.tenant)(page.caller.tenant)
    if tenant is None:
        raise Http404
    return tenant.snapshot


def search(catalog: Catalog, query: str) -> Iterator[CatalogTool]:
    return async_to_sync(catalog.search)(query[:MAX_QUERY_CHARS])
