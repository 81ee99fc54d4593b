"""Tries, saves, syncs and deletes sources."""

import copy
from collections.abc import Mapping
from typing import Any

from asgiref.sync import async_to_sync
from django.core.exceptions import ValidationError
from django.db import transaction

from tenants.callers import Caller, Power
from tenants.encryption import DecryptionError
from tenants.models import Change, Source, Tenant
from tenants.resync import sync_source
from tenants.services import changes
from tenants.services.source_drafts import draft_source
from tenants.sources.base import MAX_DOCUMENT_BYTES, CallError, Listing
from tenants.sources.oauth.accounts import settle_accounts
from tenants.sync import ToolChanges, fetch_tools_once, next_sync, store_failure, store_tools

CONNECTION = ("kind", "config", "encrypted_credentials")
_HOST_PROBLEM = "It runs on the host, so only the operator can see why it fails."


def is_open_to(caller: Caller, source: Source) -> bool:
    """Whether the caller may see how it connects."""
    return not source.touches_host or caller.can(Power.OPERATE)


def problem_for(caller: Caller, source: Source, problem: str) -> str:
    """A failure can quote a command and its output."""
    return problem if not problem or is_open_to(caller, source) else _HOST_PROBLEM


def try_source(
    caller: Caller, source: Source | None, values: Mapping[str, Any], upload: bytes | None = None
) -> Listing:
    """Connect as these values say and list the tools, saving nothing."""
    source, document = _prepare(caller, source, values, upload)
    if source.touches_host:
        caller.require(Power.OPERATE, "test a source that runs on the host")
    listing = _listing(source, document)
    if isinstance(listing, CallError):
        return Listing([], is_partial=True, warnings=["Its tools are listed once it is saved and connected."])
    return listing


def save_source(
    caller: Caller, source: Source | None, values: Mapping[str, Any], upload: bytes | None = None
) -> tuple[Source, ToolChanges | None]:
    """Change a source, or with None add one. A new or changed connection must answer, and its tools are synced.

    `upload` is an API document. The setting that would give its path, `spec`, then only names it.
    """
    before = copy.deepcopy(source)
    source, document = _prepare(caller, source, values, upload)
    is_reconnected = upload is not None or changes.differences(source, CONNECTION)
    listing = _listing(source, document) if is_reconnected else None
    with transaction.atomic():
        if before:
            _catch_up(source, before)
        store_settings(caller, source)
        store_document(caller, source, document)
        if isinstance(listing, CallError):
            store_failure(source, listing)
            return source, ToolChanges([], [], [], [listing.message])
        return source, store_tools(source, listing) if listing else None


def store_settings(caller: Caller, source: Source) -> Change | None:
    """Call this in a transaction."""
    change = changes.save(caller, source)
    settle_accounts(source)
    return change


def _catch_up(source: Source, before: Source) -> None:
    """Connecting can take a minute, in which someone may have disabled, changed or deleted the source."""
    row = Source.objects.filter(pk=source.pk)
    stored = row.select_for_update().first()
    if stored is None:
        raise ValidationError("The source was deleted meanwhile.")
    source.enabled = before.enabled = stored.enabled
    if changes.differences(before):
        raise ValidationError("Someone else changed the source meanwhile, so this was not saved. Look at it again.")
    if source.sync_interval_minutes != stored.sync_interval_minutes:
        row.update(sync_due_at=next_sync(source))


def store_document(caller: Caller, source: Source, document: bytes | None) -> Change | None:
    before = source.document()
    if document == before:
        return None
    source.store_document(document)
    sizes = [f"{len(text):,} bytes" if text else None for text in (before, document)]
    return changes.log(caller, Change.Action.CHANGED, source, {"document": sizes})


def _prepare(
    caller: Caller, source: Source | None, values: Mapping[str, Any], upload: bytes | None
) -> tuple[Source, bytes | None]:
    caller.require(Power.ADMINISTER, "change sources")
    source = source or Source(tenant=Tenant.objects.get(pk=caller.tenant_id))
    draft_source(caller, source, values)
    if source.pk is None and Source.objects.filter(name=source.name).exists():
        raise ValidationError("name: There is already a source of that name.")
    try:
        config = source.spec().config
    except DecryptionError as error:
        raise ValidationError(f"The source cannot be used: {error}. Give them again.") from None
    if config.document_path is None:
        if upload is not None:
            raise ValidationError("spec: Only an OpenAPI source takes an upload, and then in place of a URL.")
        return source, None
    # No path is ever read here: only `apply` does that, on the operator's own machine.
    document = source.document() if upload is None else upload
    if not document:
        raise ValidationError("spec: Upload the document, or give its URL.")
    if len(document) > MAX_DOCUMENT_BYTES:
        raise ValidationError(f"spec: The document is over {MAX_DOCUMENT_BYTES >> 20} MiB.")
    return source, document


def _listing(source: Source, document: bytes | None) -> Listing | CallError:
    """The one failure that is returned is that nobody has connected it, which they cannot before it is saved."""
    answer = async_to_sync(fetch_tools_once)(source.spec(), document)
    if isinstance(answer, CallError) and answer.code != "authorization_required":
        raise ValidationError(answer.message)
    return answer


def sync_now(caller: Caller, source: Source) -> ToolChanges:
    """After a failure it keeps the tools that it had."""
    caller.require(Power.ADMINISTER, "sync sources")
    outcome = async_to_sync(sync_source)(caller.tenant_id, source.name)
    if isinstance(outcome, CallError):
        raise ValidationError(problem_for(caller, source, outcome.message))
    return outcome


def enable_source(caller: Caller, source: Source, enabled: bool) -> None:
    caller.require(Power.ADMINISTER, "change sources")
    source.enabled = enabled
    changes.save(caller, source)


def delete_source(caller: Caller, source: Source) -> Change:
    caller.require(Power.OPERATE if source.touches_host else Power.ADMINISTER, "delete this source")
    return changes.delete(caller, source)
