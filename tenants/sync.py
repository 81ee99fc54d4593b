"""Brings a source's tools into the database."""

import asyncio
import hashlib
import random
import re
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from django.core.exceptions import ValidationError
from django.utils import timezone

from tenants.database import in_thread
from tenants.models import Source, SourceData, Tenant, Tool
from tenants.scoping import tenant_scope
from tenants.sources.base import MAX_TOOLS, CallError, Listing, ToolListing, unavailable
from tenants.sources.config import SourceSpec
from tenants.sources.connection import Connection
from tenants.sources.oauth.accounts import Account, next_step, syncing_account
from tenants.tool_changes import hold_milder_effects, record_changes
from tenants.validation import some_of

LIST_TIMEOUT_S = 60
MAX_OWN_NAME_CHARS = 128
RETRY_AFTER = timedelta(minutes=1)


@dataclass(frozen=True)
class ToolChanges:
    added: list[str]
    changed: list[str]
    removed: list[str]
    warnings: list[str]

    def __bool__(self) -> bool:
        return bool(self.added or self.changed or self.removed)


async def fetch_tools(connection: Connection, document: bytes | None) -> Listing | CallError:
    try:
        async with asyncio.timeout(LIST_TIMEOUT_S):
            return await connection.list_tools(document)
    except TimeoutError:
        return unavailable(connection.spec.name, f"it did not list its tools in {LIST_TIMEOUT_S} s")
    except CallError as error:
        return error


async def fetch_tools_once(spec: SourceSpec, document: bytes | None) -> Listing | CallError:
    """Over a connection of its own."""
    connection = Connection(spec, await _account_for(spec))
    try:
        return await fetch_tools(connection, document)
    finally:
        await connection.close()


async def _account_for(spec: SourceSpec) -> Account | None:
    # A client asks for a new token, which tests its secret. A tenant that is not saved yet has no accounts.
    if spec.oauth is None or spec.oauth.account == "client" or not spec.tenant_id:
        return None
    with tenant_scope(spec.tenant_id):
        row = await in_thread(syncing_account)(spec)
    return Account(row.pk, row.connected_at) if row else None


def store_tools(source: Source, listing: Listing) -> ToolChanges:
    """Make the source's tools match its listing. Call this in a transaction."""
    stored = {tool.name: tool for tool in Tool.objects.filter(source=source).only("name", *Tool.LOGGED, *Tool.SYNCED)}
    listed = _rows(source, listing.tools)
    hold_milder_effects(source, listed, stored)
    added, changed, replaced = [], [], []
    for tool in listed:
        before = stored.pop(tool.name, None)
        if before is None:
            added.append(tool)
        elif any(getattr(before, field) != getattr(tool, field) for field in Tool.SYNCED):
            changed.append(tool)
            replaced.append(before)
    Tool.objects.bulk_create(
        added + changed, update_conflicts=True, unique_fields=["tenant", "name"], update_fields=Tool.SYNCED
    )
    # A row that an admin changed stays, or an upstream could undo that by dropping the tool for one sync.
    removed = (
        [] if listing.is_partial else [tool for tool in stored.values() if tool.enabled and not tool.effect_override]
    )
    Tool.objects.filter(pk__in=[tool.pk for tool in removed]).delete()
    if Tool.objects.filter(tenant=source.tenant_id).count() > MAX_TOOLS:
        raise ValidationError(f"Source {source.name} would take the tenant past {MAX_TOOLS:,} tools.")
    warnings = [f"Source {source.name}: {warning.rstrip('.')}." for warning in listing.warnings]
    if held := [tool.name for tool in listed if tool.claimed_effect is not None]:
        warnings.append(
            f"Source {source.name} now claims a milder effect for {some_of(held)}. "
            "The stricter one stays until an admin accepts the change, or `effects` sets it."
        )
    if source.oauth_account == "shared" and source.awaits_account:
        warnings.append(next_step(source.name, "shared"))
    changes = ToolChanges(_names(added), _names(changed), _names(removed), warnings)
    types = _store_definitions(source, listing)
    record_changes(source, zip(replaced, changed, strict=True), removed, types)
    if types[0] != types[1] or changes:
        Tenant.announce_change(source.tenant_id, catalog=True)
    Source.objects.filter(pk=source.pk).update(synced_at=timezone.now(), sync_due_at=next_sync(source), problem="")
    return changes


def store_failure(source: Source, failure: CallError) -> None:
    """The source keeps the tools that it had."""
    due_at = next_sync(source)
    if due_at and failure.code != "authorization_required":  # no retry mends that
        due_at = timezone.now() + RETRY_AFTER
    Source.objects.filter(pk=source.pk).update(problem=failure.message, sync_due_at=due_at)


def next_sync(source: Source) -> datetime | None:
    if not source.sync_interval_minutes:
        return None
    # Sources that were applied together drift apart.
    return timezone.now() + timedelta(minutes=source.sync_interval_minutes * random.uniform(0.9, 1))


def _names(tools: list[Tool]) -> list[str]:
    return [tool.name for tool in tools]


def _store_definitions(source: Source, listing: Listing) -> tuple[str, str]:
    """Returns them as they were and as they are."""
    definitions = msgspec.json.encode(listing.definitions).decode() if listing.definitions else ""
    data, _ = SourceData.objects.defer("document").get_or_create(tenant_id=source.tenant_id, source=source)
    if data.definitions != definitions:
        SourceData.objects.filter(pk=data.pk).update(definitions=definitions)
    return data.definitions, definitions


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
                route=msgspec.json.encode(listing.route).decode() if listing.route else "",
            )
        )
    return rows
