"""Makes a tenant match its file, all or nothing."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model, RestrictedError

from tenants.catalog.catalog import Catalog
from tenants.models import Policy, Source, Tenant
from tenants.scoping import every_tenant
from tenants.sources.base import CallError, ToolListing
from tenants.sources.config import SourceSpec
from tenants.sync import ToolChanges, fetch_tools, store_tools
from tenants.tenantfile.advice import advise, advise_on_effects, some_of
from tenants.tenantfile.draft import Draft, draft_tenant

_CONNECTION = ("kind", "config", "encrypted_credentials")


@dataclass
class Report:
    tenant: str
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def apply_tenant(data: Any, *, dry_run: bool = False) -> Report:
    """Raises ValidationError, having changed nothing."""
    with every_tenant():  # only the operator applies files, and the tenant may not exist yet
        draft = draft_tenant(data)
        report = Report(draft.tenant.slug)
        # Sources are asked first, so that no lock is held while they answer.
        listings = _fetch_listings(draft, report)
        with transaction.atomic():
            _save(draft_tenant(data), listings, report)  # drafted again, to keep what an admin changed meanwhile
            transaction.set_rollback(dry_run)
        return report


def _fetch_listings(draft: Draft, report: Report) -> dict[str, list[ToolListing]]:
    sources = [source for source in draft.sources if source.enabled]
    answers = asyncio.run(_fetch_all([source.spec() for source in sources]))
    listings, problems = {}, []
    for source, answer in zip(sources, answers, strict=True):
        if not isinstance(answer, CallError):
            listings[source.name] = answer
        elif _differences(source, _CONNECTION) == []:
            report.warnings.append(f"{answer.message} It keeps the tools that it had.")
        else:
            problems.append(f"sources[{draft.sources.index(source)}]: {answer.message}")
    if problems:
        raise ValidationError(problems)
    return listings


async def _fetch_all(specs: list[SourceSpec]) -> list[list[ToolListing] | CallError]:
    return await asyncio.gather(*map(fetch_tools, specs))


def _save(draft: Draft, listings: dict[str, list[ToolListing]], report: Report) -> None:
    tenant = draft.tenant
    _save_row(tenant, f"tenant {tenant.slug}", Tenant.LIMITS, report)
    for gone in tenant.source_set.exclude(name__in=[source.name for source in draft.sources]):
        report.changes.append(f"- source {gone.name}")
        gone.delete()
    for source in draft.sources:
        _save_row(source, f"source {source.name}", ("unannotated", "effects", *_CONNECTION), report)
        if source.name in listings:
            report.changes += _tool_lines(store_tools(source, listings[source.name]))
        report.warnings += advise_on_effects(source)
        if not source.enabled:
            report.warnings.append(f"Source {source.name} stays disabled, as an admin left it.")
    for policy in draft.policies:
        _save_row(policy, f"policy {policy.name}", Policy.SETTINGS, report)
    for policy in tenant.policy_set.exclude(name__in=[policy.name for policy in draft.policies]):
        _delete_policy(policy)
        report.changes.append(f"- policy {policy.name}")
    report.warnings += advise(Catalog.load(tenant), [policy.spec() for policy in draft.policies])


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


def _tool_lines(changes: ToolChanges) -> list[str]:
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
