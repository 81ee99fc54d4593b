"""Tells a long-lived stream when its caller's tools change."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from django.db import DatabaseError

from codemode_platform.gateway.listing import list_tools
from tenants.callers import Caller
from tenants.catalog.view import CatalogView
from tenants.registry import Registry

RECHECK_S = 5  # a key's expiry changes no revision


async def tool_list_changes(registry: Registry, caller: Caller, view: CatalogView) -> AsyncIterator[None]:
    """Yields at each change since `view`, and ends when the caller's access does."""
    with suppress(DatabaseError):
        while access := await registry.access(caller):
            tenant, latest = access
            changed = tenant.changed
            if latest is not view and list_tools(latest) != list_tools(view):
                yield
            view = latest
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), RECHECK_S)
