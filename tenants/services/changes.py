"""Saves and deletes rows of the configuration, and logs each such change in the same transaction."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from tenants.callers import Caller
from tenants.models import Change, KeyCheck, Policy, Source, Tenant
from tenants.redaction import REDACTED, Redactor, without_random_parts
from tenants.scoping import every_tenant
from tenants.sources.url_secrets import PathSecrets, replace_secrets

HIDDEN = "(not shown)"


def differences(row: Any, fields: Sequence[str] | None = None) -> dict[str, list[Any]]:
    """How a row with LOGGED fields differs from its stored self, as [before, after]. All of a new row differs."""
    stored = type(row)._base_manager.filter(pk=row.pk).first() if row.pk else None
    return {
        name: [_shown(stored, name), _shown(row, name)]
        for name in fields or row.LOGGED
        if stored is None or getattr(stored, name) != getattr(row, name)
    }


def save(caller: Caller, row: Any) -> Change | None:
    """Returns None, having written nothing, if nothing differs."""
    try:
        with transaction.atomic():
            KeyCheck.require_match()
            action, fields = Change.Action.CHANGED if row.pk else Change.Action.CREATED, differences(row)
            if not fields:
                return None
            # Syncs and last uses write other columns of the same rows meanwhile.
            row.save(update_fields=fields if row.pk and not isinstance(row, Tenant) else None)
            return log(caller, action, row, fields)
    except IntegrityError:
        raise ValidationError(f"name: There is already a {row._meta.verbose_name} of that name.") from None


def delete(caller: Caller, row: Any) -> Change:
    with transaction.atomic():
        change = log(caller, Change.Action.DELETED, row, {name: [_shown(row, name), None] for name in row.LOGGED})
        row.delete()
        return change


def log(caller: Caller, action: str, row: Any, fields: dict[str, list[Any]]) -> Change:
    tenant = row if isinstance(row, Tenant) else getattr(row, "tenant", None)
    with every_tenant():  # the row names its own tenant, or belongs to none
        return Change.objects.create(
            tenant_id=tenant.pk if tenant else 0,
            tenant_name=tenant.slug if tenant else "",
            actor=caller.id,
            actor_name=caller.name,
            via=caller.via,
            action=action,
            kind=row._meta.verbose_name,
            name=str(row)[:200],
            fields=fields,
        )


def _shown(row: Any, name: str) -> Any:
    value = getattr(row, name, None)
    if name.startswith("encrypted_") or name == "password":
        return HIDDEN if value else None
    if isinstance(row, Source) and name == "config":
        if row.touches_host:
            return HIDDEN  # a command can hold a secret
        config = Redactor().value(value, from_script=False)
        return {field: _redacted(item) if isinstance(item, str) else item for field, item in config.items()}
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return value.name if isinstance(value, Policy) else value


def _redacted(setting: str) -> str:
    """More eagerly than a source's own settings: a log is kept for good, and can do without an id."""
    return without_random_parts(replace_secrets(setting, lambda *_: REDACTED, PathSecrets.RANDOM))
