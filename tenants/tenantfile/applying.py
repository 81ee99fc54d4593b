"""Makes a tenant match its file, all or nothing."""

import asyncio
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from tenants.callers import Caller
from tenants.catalog.catalog import Catalog
from tenants.effects import Effect
from tenants.models import Change, Source
from tenants.rules import PolicySpec
from tenants.scoping import every_tenant
from tenants.services import changes
from tenants.services.fields import at
from tenants.services.policies import delete_policy
from tenants.services.sources import CONNECTION, delete_source, store_document, store_settings
from tenants.sources.base import MAX_DOCUMENT_BYTES, CallError, Listing
from tenants.sources.config import SourceSpec
from tenants.sync import ToolChanges, fetch_tools_once, store_failure, store_tools
from tenants.tenantfile.advice import advise, advise_on_effects
from tenants.tenantfile.desktop import desktop_sources, is_desktop_config
from tenants.tenantfile.draft import Draft, draft_sources, draft_tenant
from tenants.validation import some_of

_OPERATOR = Caller.at_command_line()

Documents = dict[str, bytes | None]  # by the source's name
Listings = dict[str, Listing | CallError]


@dataclass
class Report:
    tenant: str
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    policies: list[PolicySpec] = field(default_factory=list)  # these two as the file leaves them
    effects: dict[str, Effect] = field(default_factory=dict)

    def note(self, change: Change | None) -> None:
        if change and change.action == Change.Action.CHANGED:
            differences = (_difference(name, *values) for name, values in change.fields.items())
            self.changes += (f"~ {change.kind} {change.name}: {difference}" for difference in differences)
        elif change:
            self.changes.append(f"{'+' if change.action == Change.Action.CREATED else '-'} {change.kind} {change.name}")


def apply_tenant(data: Any, folder: Path, *, tenant: str | None = None, dry_run: bool = False) -> Report:
    """`folder` is what the file's own paths start from. Raises ValidationError, having changed nothing."""
    with every_tenant():  # only the operator applies files, and the tenant may not exist yet
        draft = _draft(data, tenant, folder)
        report = Report(draft.tenant.slug)
        # Sources are asked first, so that no lock is held while they answer.
        documents = {source.name: _document(source, folder, draft, report) for source in draft.sources}
        listings = _fetch_listings(draft, documents, report)
        with transaction.atomic():
            # Drafted again, to keep what an admin changed meanwhile.
            _save(_draft(data, tenant, folder), documents, listings, report)
            transaction.set_rollback(dry_run)
        return report


def _draft(data: Any, tenant: str | None, folder: Path) -> Draft:
    if not is_desktop_config(data):
        return draft_tenant(data | {"tenant": tenant} if tenant and isinstance(data, dict) else data, folder)
    if tenant is None:
        raise ValidationError("This is a client's list of MCP servers. Name the tenant to add them to with --tenant.")
    return draft_sources(tenant, desktop_sources(data), folder)


def _document(source: Source, folder: Path, draft: Draft, report: Report) -> bytes | None:
    path = source.spec().config.document_path
    if path is None:
        return None
    try:
        with (folder / path).open("rb") as file:
            document = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        # An exported file names a path that was meant from another folder, or a document that was uploaded.
        if not changes.differences(source, ("kind", "config")) and (stored := source.document()):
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
        if answer.code == "authorization_required":  # nobody can connect a source before it is saved
            report.warnings.append(answer.message)
        elif not changes.differences(source, CONNECTION) and documents[source.name] == source.document():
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
    for row in (tenant, *draft.policies, *filter(None, [draft.approvals])):
        report.note(changes.save(_OPERATOR, row))
    if draft.is_whole:
        for source in tenant.source_set.exclude(name__in=[source.name for source in draft.sources]):
            report.note(delete_source(_OPERATOR, source))
        for policy in tenant.policy_set.exclude(name__in=[policy.name for policy in draft.policies]):
            with at("policies"):
                report.note(delete_policy(_OPERATOR, policy))
    for source in draft.sources:
        _save_source(source, documents[source.name], listings.get(source.name), report)
    catalog, policies = Catalog.load(tenant), list(tenant.policy_set.all())
    report.warnings += advise(catalog, policies)
    report.policies = [policy.spec() for policy in policies]
    report.effects = {name: tool.effect for name, tool in catalog.tools.items()}
    if tenant.suspended:
        report.warnings.append("The tenant stays suspended.")


def _save_source(source: Source, document: bytes | None, listing: Listing | CallError | None, report: Report) -> None:
    report.note(store_settings(_OPERATOR, source))
    report.note(store_document(_OPERATOR, source, document))
    if isinstance(listing, Listing):
        tools = store_tools(source, listing)
        report.changes += describe_changes(tools)
        report.warnings += tools.warnings
    elif listing:
        store_failure(source, listing)
    else:
        report.warnings.append(f"Source {source.name} stays disabled, as an admin left it.")
    report.warnings += advise_on_effects(source)


def _difference(name: str, before: object, after: object) -> str:
    if changes.HIDDEN in (before, after):
        return f"{name.removeprefix('encrypted_')} changed"
    return f"{name} {json.dumps(before, ensure_ascii=False)} -> {json.dumps(after, ensure_ascii=False)}"


def describe_changes(tools: ToolChanges) -> list[str]:
    marked = (("+", tools.added), ("~", tools.changed), ("-", tools.removed))
    return [f"{mark} tools {some_of(names)}" for mark, names in marked if names]
