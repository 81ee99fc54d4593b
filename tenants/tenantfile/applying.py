"""Makes a tenant match its file, all or nothing."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model, RestrictedError

from tenants.catalog.catalog import Catalog
from tenants.models import Policy, Source, Tenant
from tenants.scoping import every_tenant
from tenants.sources.base import MAX_DOCUMENT_BYTES, CallError, Listing
from tenants.sources.config import SourceSpec
from tenants.sync import ToolChanges, fetch_tools_once, store_failure, store_tools
from tenants.tenantfile.advice import advise, advise_on_effects, some_of
from tenants.tenantfile.desktop import desktop_sources, is_desktop_config
from tenants.tenantfile.draft import Draft, draft_sources, draft_tenant

_CONNECTION = ("kind", "config", "encrypted_credentials")

Documents = dict[str, bytes | None]  # by the source's name
Listings = dict[str, Listing | CallError]


@dataclass
class Report:
    tenant: str
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def apply_tenant(data: Any, folder: Path, *, tenant: str | None = None, dry_run: bool = False) -> Report:
    """`folder` is what the file's own paths start from. Raises ValidationError, having changed nothing."""
    with every_tenant():  # only the operator applies files, and the tenant may not exist yet
        draft = _draft(data, tenant)
        report = Report(draft.tenant.slug)
        # Sources are asked first, so that no lock is held while they answer.
        documents = {source.name: _document(source, folder, draft, report) for source in draft.sources}
        listings = _fetch_listings(draft, documents, report)
        with transaction.atomic():
            _save(_draft(data, tenant), documents, listings, report)  # again, to keep what an admin changed meanwhile
            transaction.set_rollback(dry_run)
        return report


def _draft(data: Any, tenant: str | None) -> Draft:
    if not is_desktop_config(data):
        return draft_tenant(data | {"tenant": tenant} if tenant and isinstance(data, dict) else data)
    if tenant is None:
        raise ValidationError("This is a client's list of MCP servers. Name the tenant to add them to with --tenant.")
    return draft_sources(tenant, desktop_sources(data))


def _document(source: Source, folder: Path, draft: Draft, report: Report) -> bytes | None:
    path = source.spec().config.document_path
    if path is None:
        return None
    try:
        with (folder / path).open("rb") as file:
            document = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        # An exported file names a path that was meant from another folder, or a document that was uploaded.
        if _differences(source, ("kind", "config")) == [] and (stored := source.document()):
            report.warnings.append(f"Source {source.name}: {path} cannot be read, so its stored copy is used.")
            return stored
        raise ValidationError(f"{draft.places[source.name]}: Cannot read {path}: {error.strerror}.") from None
    if len(document) > MAX_DOCUMENT_BYTES:
        raise ValidationError(f"{draft.places[source.name]}: {path} is over {MAX_DOCUMENT_BYTES >> 20} MiB.")
    return document


def _fetch_listings(draft: Draft, documents: Documents, report: Report) -> Listings:
    sources = [source for source in draft.sources if source.enabled]
    answers = asyncio.run(_fetch_all([(source.spec(), documents[source.name]) for source in sources]))
    problems = []
    for source, answer in zip(sources, answers, strict=True):
        if not isinstance(answer, CallError):
            continue
        if _differences(source, _CONNECTION) == [] and documents[source.name] == source.document():
            report.warnings.append(f"{answer.message} It keeps the tools that it had.")
        else:
            problems.append(f"{draft.places[source.name]}: {answer.message}")
    if problems:
        raise ValidationError(problems)
    return {source.name: answer for source, answer in zip(sources, answers, strict=True)}


async def _fetch_all(sources: list[tuple[SourceSpec, bytes | None]]) -> list[Listing | CallError]:
    return await asyncio.gather(*(fetch_tools_once(*source) for source in sources))


def _save(draft: Draft, documents: Documents, listings: Listings, report: Report) -> None:
    tenant = draft.tenant
    _save_row(tenant, f"tenant {tenant.slug}", Tenant.LIMITS, report)
    for policy in draft.policies:
        _save_row(policy, f"policy {policy.name}", Policy.SETTINGS, report)
    if draft.is_whole:
        _delete_the_rest(draft, report)
    for source in draft.sources:
        _save_source(source, documents[source.name], listings.get(source.name), report)
    report.warnings += advise(Catalog.load(tenant), [policy.spec() for policy in tenant.policy_set.all()])


def _delete_the_rest(draft: Draft, report: Report) -> None:
    for source in draft.tenant.source_set.exclude(name__in=[source.name for source in draft.sources]):
        report.changes.append(f"- source {source.name}")
        source.delete()
    for policy in draft.tenant.policy_set.exclude(name__in=[policy.name for policy in draft.policies]):
        _delete_policy(policy)
        report.changes.append(f"- policy {policy.name}")


def _save_source(source: Source, document: bytes | None, listing: Listing | CallError | None, report: Report) -> None:
    _save_row(source, f"source {source.name}", list(dict.fromkeys((*Source.SETTINGS, *_CONNECTION))), report)
    if document != source.document():
        source.store_document(document)
        report.changes.append(f"~ source {source.name}: document stored")
    if isinstance(listing, Listing):
        changes = store_tools(source, listing)
        report.changes += describe_changes(changes)
        report.warnings += changes.warnings
    elif listing:
        store_failure(source, listing.message)
    else:
        report.warnings.append(f"Source {source.name} stays disabled, as an admin left it.")
    report.warnings += advise_on_effects(source)


def _save_row(row: Tenant | Source | Policy, label: str, fields: Sequence[str], report: Report) -> None:
    differences = _differences(row, fields)
    if differences is None:
        report.changes.append(f"+ {label}")
    elif differences:
        report.changes += (f"~ {label}: {difference}" for difference in differences)
    else:
        return
    row.save()


def _differences(row: Model, fields: Sequence[str]) -> list[str] | None:
    """How the row differs from its stored self, or None if it is new."""
    stored = type(row)._default_manager.filter(pk=row.pk).values(*fields).first()
    if stored is None:
        return None
    return [
        "credentials changed"
        if name == "encrypted_credentials"
        else f"{name} {_shown(stored[name])} -> {_shown(getattr(row, name))}"
        for name in fields
        if stored[name] != getattr(row, name)
    ]


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def describe_changes(changes: ToolChanges) -> list[str]:
    marked = (("+", changes.added), ("~", changes.changed), ("-", changes.removed))
    return [f"{mark} tools {some_of(names)}" for mark, names in marked if names]


def _delete_policy(policy: Policy) -> None:
    try:
        policy.delete()
    except RestrictedError as error:
        users = some_of(sorted(f"{row._meta.verbose_name} {row}" for row in error.restricted_objects))
        raise ValidationError(
            f"policies: The file leaves out {policy.name}, which is in use by {users}. "
            "Keep the policy, or first revoke or move those that use it."
        ) from None
