from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import RestrictedError

from tenants.callers import Caller, Power
from tenants.models import Change, Policy
from tenants.services import changes
from tenants.services.fields import fill
from tenants.validation import some_of, suggestion


def find_policy(name: object) -> Policy:
    """None names the default one."""
    name = Policy.DEFAULT_NAME if name is None else str(name)
    if policy := Policy.objects.filter(name=name.replace("\0", "")).first():
        return policy
    known = suggestion(name, Policy.objects.values_list("name", flat=True))
    raise ValidationError(f"policy: The tenant has no policy {name}. {known}")


def draft_policy(policy: Policy, values: Mapping[str, Any]) -> Policy:
    """Validates and sets, without saving. `values` has the `name` of a new policy, which cannot change later."""
    if policy.pk and values.get("name", policy.name) != policy.name:
        raise ValidationError("name: A policy cannot be renamed, since tenant files and commands name it.")
    fill(policy, values, ("name", *Policy.SETTINGS))
    return policy


def save_policy(caller: Caller, policy: Policy | None, values: Mapping[str, Any]) -> Policy:
    """Change a policy, or with None create one."""
    caller.require(Power.ADMINISTER, "change policies")
    policy = draft_policy(policy or Policy(tenant_id=caller.tenant_id), values)
    changes.save(caller, policy)
    return policy


def delete_policy(caller: Caller, policy: Policy) -> Change:
    caller.require(Power.ADMINISTER, "change policies")
    try:
        return changes.delete(caller, policy)
    except RestrictedError as error:
        users = some_of(sorted(f"{row._meta.verbose_name} {row}" for row in error.restricted_objects))
        raise ValidationError(f"Policy {policy.name} is in use by {users}. First revoke or move those.") from None
