"""Turns a tenant file's data into validated rows, without saving any."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError

from tenants.callers import Caller
from tenants.models import ApprovalSettings, Policy, Source, Tenant
from tenants.services.fields import at, collect, fill, refuse_unknown, with_defaults
from tenants.services.governance import draft_approval_settings
from tenants.services.policies import draft_policy
from tenants.services.source_drafts import draft_source
from tenants.sources.config import KINDS
from tenants.validation import shaped


@dataclass
class Draft:
    tenant: Tenant
    folder: Path  # what the file's own paths start from
    sources: list[Source] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)
    approvals: ApprovalSettings | None = None
    places: dict[str, str] = field(default_factory=dict)  # where in the file each source is
    is_whole: bool = True  # what it leaves out is deleted, or returns to its default


def draft_tenant(data: Any, folder: Path) -> Draft:
    """Existing rows are loaded and changed in memory. The ValidationError names each wrong field."""
    if not isinstance(data, dict):
        raise ValidationError("A tenant file is a mapping that starts with `tenant: NAME`.")
    refuse_unknown(data, ("tenant", "limits", "sources", "policies", "approvals"))
    draft = Draft(_tenant(data.get("tenant")), folder)
    problems: list[str] = []
    with collect(problems), at("limits"):
        fill(draft.tenant, with_defaults(_mapping(data.get("limits")), Tenant.LIMITS), Tenant.LIMITS)
    with collect(problems):
        for index, entry in enumerate(_section(data, "sources", list)):
            with collect(problems):
                _add_source(draft, f"sources[{index}]", entry)
    with collect(problems):
        for name, entry in (_section(data, "policies", dict) or {Policy.DEFAULT_NAME: {}}).items():
            with collect(problems), at(f"policies.{name}"):
                _add_policy(draft, name, _mapping(entry))
    settings = ApprovalSettings.of(draft.tenant.pk)
    if settings.pk or data.get("approvals"):
        with collect(problems), at("approvals"):
            settings.tenant = draft.tenant
            values = with_defaults(_mapping(data.get("approvals")), ["expire_after_minutes"])
            draft.approvals = draft_approval_settings(Caller.at_command_line(), settings, values)
    if problems:
        raise ValidationError(problems)
    return draft


def draft_sources(slug: str, entries: Mapping[str, dict[str, Any]], folder: Path) -> Draft:
    """Adds or reconnects these sources, by their places in a file, and leaves all else in the tenant as it is."""
    draft = Draft(_tenant(slug), folder, is_whole=False)
    problems: list[str] = []
    for place, entry in entries.items():
        with collect(problems):
            _add_source(draft, place, entry)
    if problems:
        raise ValidationError(problems)
    if draft.tenant.pk is None:
        _add_policy(draft, Policy.DEFAULT_NAME, {})
    return draft


def _tenant(name: Any) -> Tenant:
    with at("tenant"):
        if not name:
            raise ValidationError("The tenant's name is missing.")
        slug = Tenant._meta.get_field("slug").clean(shaped(name, str), None)
    return Tenant.objects.filter(slug=slug).first() or Tenant(slug=slug)


def _add_source(draft: Draft, place: str, entry: Any) -> None:
    with at(place):
        values = _anchored(_mapping(entry), draft.folder)
        if draft.is_whole:
            kind = KINDS.get(str(values.get("kind")))
            values = with_defaults(values, (*Source.SETTINGS, *(kind.__struct_fields__ if kind else ())))
        source = Source.objects.filter(tenant=draft.tenant.pk, name=str(values["name"])).first() or Source()
        source.tenant = draft.tenant
        draft_source(Caller.at_command_line(), source, values)
        if source.name in draft.places:
            raise ValidationError(f"name: Two sources are named {source.name}.")
    draft.sources.append(source)
    draft.places[source.name] = place


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A command's relative paths start from the file's folder, wherever a server is later started."""
    cwd, command = values.get("cwd"), values.get("command")
    if cwd is None and isinstance(command, list):
        names_a_file = any(not os.path.isabs(word) and os.path.exists(folder / word) for word in map(str, command))
        cwd = "." if names_a_file else None
    if isinstance(cwd, str) and not cwd.startswith("$"):
        return values | {"cwd": os.path.abspath(folder / os.path.expanduser(cwd))}
    return values


def _add_policy(draft: Draft, name: Any, entry: dict[str, Any]) -> None:
    refuse_unknown(entry, Policy.SETTINGS)
    policy = Policy.objects.filter(tenant=draft.tenant.pk, name=str(name)).first() or Policy()
    policy.tenant = draft.tenant
    draft.policies.append(
        draft_policy(policy, with_defaults(entry, Policy.SETTINGS) | ({} if policy.pk else {"name": name}))
    )


def _mapping(value: Any) -> dict[str, Any]:
    mapping: dict[str, Any] = shaped(value, dict[str, Any] | None) or {}
    return mapping


def _section(data: Mapping[str, Any], name: str, kind: type) -> Any:
    with at(name):
        return shaped(data.get(name), kind | None) or kind()
