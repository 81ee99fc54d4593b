"""Brings a source's tools into the database."""

import asyncio
import hashlib
import re
from collections import Counter
from dataclasses import dataclass

import msgspec
from django.core.exceptions import ValidationError
from django.utils import timezone

from tenants.models import Source, Tenant, Tool
from tenants.sources.base import MAX_TOOLS, CallError, ToolListing
from tenants.sources.config import SourceSpec
from tenants.sources.connection import Connection

LIST_TIMEOUT_S = 60
MAX_OWN_NAME_CHARS = 128


@dataclass(frozen=True)
class ToolChanges:
    added: list[str]
    changed: list[str]
    removed: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


async def fetch_tools(spec: SourceSpec) -> list[ToolListing] | CallError:
    connection = Connection(spec)
    try:
        async with asyncio.timeout(LIST_TIMEOUT_S):
            return await connection.list_tools()
    except TimeoutError:
        return CallError("upstream_unavailable", f"Source {spec.name} did not list its tools in {LIST_TIMEOUT_S} s.")
    except CallError as error:
        return error
    finally:
        await connection.close()


def store_tools(source: Source, listings: list[ToolListing]) -> ToolChanges:
    """Make the source's tools match its whole listing. Call this in a transaction."""
    stored = {tool.name: tool for tool in Tool.objects.filter(source=source)}
    added, changed = [], []
    for tool in _rows(source, listings):
        before = stored.pop(tool.name, None)
        if before is None:
            added.append(tool)
        elif any(getattr(before, field) != getattr(tool, field) for field in Tool.SYNCED):
            changed.append(tool)
    Tool.objects.bulk_create(
        added + changed, update_conflicts=True, unique_fields=["tenant", "name"], update_fields=Tool.SYNCED
    )
    # A disabled tool's row stays, or an upstream could enable it by dropping it for one sync.
    removed = [tool for tool in stored.values() if tool.enabled]
    Tool.objects.filter(pk__in=[tool.pk for tool in removed]).delete()
    if Tool.objects.filter(tenant=source.tenant_id).count() > MAX_TOOLS:
        raise ValidationError(f"Source {source.name} would take the tenant past {MAX_TOOLS:,} tools.")
    Source.objects.filter(pk=source.pk).update(synced_at=timezone.now())
    changes = ToolChanges(*([tool.name for tool in tools] for tools in (added, changed, removed)))
    if changes:
        Tenant.announce_change(source.tenant_id, catalog=True)
    return changes


def _rows(source: Source, listings: list[ToolListing]) -> list[Tool]:
    unique = {listing.own_name: listing for listing in listings}
    plain = {name: re.sub(r"[^\w./:-]+", "_", name)[:MAX_OWN_NAME_CHARS] for name in unique}
    uses = Counter(plain.values())
    rows = []
    for own_name, listing in unique.items():
        name = plain[own_name]
        if name != own_name and uses[name] > 1:
            name += "_" + hashlib.sha256(own_name.encode()).hexdigest()[:6]
        rows.append(
            Tool(
                tenant_id=source.tenant_id,
                source=source,
                name=f"{source.name}_{name}",
                own_name=own_name,
                description=listing.description.replace("\0", ""),
                input_schema=msgspec.json.encode(listing.input_schema).decode(),
                output_schema=msgspec.json.encode(listing.output_schema).decode() if listing.output_schema else "",
                declared_effect=listing.declared_effect,
            )
        )
    return rows
