from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from tenants.callers import Caller, Power, Role
from tenants.models import Invitation, Key, OperatorKey, Policy
from tenants.services import changes
from tenants.services.fields import fill
from tenants.services.policies import find_policy

MAX_GRACE = timedelta(days=30)


def create_key(
    caller: Caller,
    *,
    name: str = "",
    role: str = Role.AGENT.value,
    policy: str = Policy.DEFAULT_NAME,
    expires_at: datetime | None = None,
) -> tuple[Key, str]:
    """Returns the key and its secret, which cannot be had again."""
    caller.require(Power.ADMINISTER, "manage keys")
    key = Key(tenant_id=caller.tenant_id, policy=find_policy(policy))
    fill(key, {"name": name, "role": role}, ("name", "role"))
    return key, issue(caller, key, expires_at)


def create_operator_key(caller: Caller, *, name: str = "", expires_at: datetime | None = None) -> str:
    caller.require(Power.OPERATE, "manage operator keys")
    key = OperatorKey()
    fill(key, {"name": name}, ("name",))
    return issue(caller, key, expires_at)


def issue(caller: Caller, row: Key | OperatorKey | Invitation, expires_at: datetime | None) -> str:
    row.expires_at = _checked(expires_at)
    secret = row.new_secret()
    changes.save(caller, row)
    return secret


def change_key(caller: Caller, key: Key, values: Mapping[str, Any]) -> None:
    """`values` may have `name`, `role`, `policy` (its name) and `expires_at` (a datetime, or None for never)."""
    caller.require(Power.ADMINISTER, "manage keys")
    _require_unrevoked(key)
    fill(key, {name: value for name, value in values.items() if name not in ("policy", "expires_at")}, ("name", "role"))
    if "policy" in values:
        key.policy = find_policy(values["policy"])
    if values.get("expires_at", key.expires_at) != key.expires_at:
        key.expires_at = _checked(values["expires_at"])
    changes.save(caller, key)


def rotate_key(caller: Caller, key: Key, grace: timedelta = timedelta(0)) -> tuple[Key, str]:
    """Make a successor with the same settings and lifetime. The old key works on for `grace`."""
    caller.require(Power.ADMINISTER, "manage keys")
    _require_unrevoked(key)
    if not timedelta(0) <= grace <= MAX_GRACE:
        raise ValidationError(f"grace: The old key can be kept for at most {MAX_GRACE.days} days.")
    assert key.policy
    now = timezone.now()
    expires_at = key.expires_at and now + min(key.expires_at - key.created_at, timedelta(days=36_500))
    with transaction.atomic():
        successor = create_key(caller, name=key.name, role=key.role, policy=key.policy.name, expires_at=expires_at)
        if grace:
            key.expires_at = min(key.expires_at or now + grace, now + grace)
            changes.save(caller, key)
        else:
            revoke(caller, key)
        return successor


def revoke(caller: Caller, row: Key | OperatorKey | Invitation) -> None:
    caller.require(Power.OPERATE if isinstance(row, OperatorKey) else Power.ADMINISTER, "revoke this")
    row.end()
    changes.save(caller, row)


def _require_unrevoked(key: Key) -> None:
    if key.revoked_at:
        raise ValidationError("This key is revoked.")


def _checked(expires_at: datetime | None) -> datetime | None:
    if expires_at and not timezone.now() < expires_at < timezone.now() + timedelta(days=40_000):
        raise ValidationError("expires_at: Give a time in the future, within a hundred years.")
    return expires_at
