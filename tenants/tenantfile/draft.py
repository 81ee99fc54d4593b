"""Turns a tenant file's data into validated rows, without saving any."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from tenants.models import Policy, Source, Tenant
from tenants.sources.config import KINDS, variables_in
from tenants.validation import shaped, suggestion

# Django's fields would quietly read `true` as 1 and 1.5 as 1.
_TYPES = {"BooleanField": bool, "PositiveIntegerField": int, "CharField": str, "TextField": str}


@dataclass
class Draft:
    tenant: Tenant
    sources: list[Source] = field(default_factory=list)
    policies: list[Policy] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # where in the file each source is
    is_whole: bool = True  # what it leaves out is deleted


def draft_tenant(data: Any) -> Draft:
    """Existing rows are loaded and changed in memory. The ValidationError names each wrong field."""
    if not isinstance(data, dict):
        raise ValidationError("A tenant file is a mapping that starts with `tenant: NAME`.")
    _refuse_unknown(data, ("tenant", "limits", "sources", "policies"))
    draft = Draft(_tenant(data.get("tenant")))
    problems: list[str] = []
    with _collect(problems), _at("limits"):
        _fill(draft.tenant, _mapping(data.get("limits")), Tenant.LIMITS)
    with _collect(problems):
        for index, entry in enumerate(_section(data, "sources", list)):
            with _collect(problems):
                _add_source(draft, f"sources[{index}]", entry)
    with _collect(problems):
        for name, entry in (_section(data, "policies", dict) or {Policy.DEFAULT_NAME: {}}).items():
            with _collect(problems), _at(f"policies.{name}"):
                draft.policies.append(_policy(draft.tenant, name, _mapping(entry)))
    if problems:
        raise ValidationError(problems)
    return draft


def draft_sources(slug: str, entries: Mapping[str, dict[str, Any]]) -> Draft:
    """Adds or reconnects these sources, by their places in a file, and leaves all else in the tenant as it is."""
    draft = Draft(_tenant(slug), is_whole=False)
    problems: list[str] = []
    for place, entry in entries.items():
        with _collect(problems):
            kept = Source.objects.filter(tenant=draft.tenant.pk, name=entry["name"]).values(*Source.SETTINGS).first()
            _add_source(draft, place, {**(kept or {}), **entry})
    if problems:
        raise ValidationError(problems)
    if draft.tenant.pk is None:
        draft.policies.append(_policy(draft.tenant, Policy.DEFAULT_NAME, {}))
    return draft


def _tenant(name: Any) -> Tenant:
    with _at("tenant"):
        if not name:
            raise ValidationError("The tenant's name is missing.")
        slug = Tenant._meta.get_field("slug").clean(shaped(name, str), None)
    return Tenant.objects.filter(slug=slug).first() or Tenant(slug=slug)


def _add_source(draft: Draft, place: str, entry: Any) -> None:
    with _at(place):
        source = _source(draft, _mapping(entry))
    draft.sources.append(source)
    draft.places[source.name] = place


def _source(draft: Draft, entry: dict[str, Any]) -> Source:
    with _at("kind"):
        kind = KINDS.get(str(entry.get("kind")))
        if kind is None:
            raise ValidationError(f"Unknown or missing kind. {suggestion(str(entry.get('kind')), KINDS)}")
    _refuse_unknown(entry, (*Source.SETTINGS, *kind.__struct_fields__, *kind.credential_fields))
    stored = Source.objects.filter(tenant=draft.tenant.pk, name=str(entry.get("name"))).first()
    source = stored or Source()
    source.tenant = draft.tenant
    _fill(source, _only(entry, Source.SETTINGS), Source.SETTINGS)
    if any(other.name == source.name for other in draft.sources):
        raise ValidationError(f"name: Two sources are named {source.name}.")
    config = _only(entry, kind.__struct_fields__)
    credentials = _only(entry, kind.credential_fields)
    source.configure(config, credentials | {"variables": _environment(config | credentials)})
    return source


def _policy(tenant: Tenant, name: Any, entry: dict[str, Any]) -> Policy:
    policy = Policy.objects.filter(tenant=tenant.pk, name=str(name)).first() or Policy()
    policy.tenant = tenant
    _fill(policy, {"name": name}, ("name",))
    _fill(policy, entry, Policy.SETTINGS)
    return policy


def _environment(entry: Mapping[str, Any]) -> dict[str, str]:
    """The value of each ${VARIABLE} that the entry uses, if it is set."""
    # Whitespace around a value comes from the file that it was read from, and would break a header.
    return {name: value for name in variables_in(entry) if (value := os.environ.get(name, "").strip())}


def _fill(row: models.Model, values: Mapping[str, Any], names: tuple[str, ...]) -> None:
    """Set each of the fields `names` to its value, or else to its default."""
    _refuse_unknown(values, names)
    problems: list[str] = []
    for name in names:
        column: Any = row._meta.get_field(name)
        with _collect(problems), _at(name):
            value = values.get(name)
            if value is None:
                value = column.get_default()
            else:
                value = shaped(value, _TYPES.get(column.get_internal_type()) or type(column.get_default()))
            if column.choices and value not in dict(column.choices):
                raise ValidationError(f"{value!r} is not one of {', '.join(dict(column.choices))}.")
            setattr(row, name, value if column.blank and value in column.empty_values else column.clean(value, row))
    if problems:
        raise ValidationError(problems)


def _refuse_unknown(values: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [str(name) for name in values if name not in known]:
        raise ValidationError([f"{name}: Unknown field. {suggestion(name, known)}" for name in unknown])


def _only(entry: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: entry[name] for name in names if entry.get(name) is not None}


def _mapping(value: Any) -> dict[str, Any]:
    mapping: dict[str, Any] = shaped(value, dict[str, Any] | None) or {}
    return mapping


def _section(data: Mapping[str, Any], name: str, kind: type) -> Any:
    with _at(name):
        return shaped(data.get(name), kind | None) or kind()


@contextmanager
def _at(place: str) -> Iterator[None]:
    """Prefix the messages raised inside with `place`, joining it to a path that they already start with."""
    try:
        yield
    except ValidationError as error:
        raise ValidationError([_prefixed(place, message) for message in error.messages]) from None


def _prefixed(place: str, message: str) -> str:
    if not message.split(" ", 1)[0].endswith(":"):
        return f"{place}: {message}"
    return place + ("" if message.startswith("[") else ".") + message


@contextmanager
def _collect(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems += error.messages
