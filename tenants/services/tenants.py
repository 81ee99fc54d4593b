from collections.abc import Mapping
from typing import Any

from django.db import transaction

from tenants.callers import Caller, Power
from tenants.database import without_timeouts
from tenants.models import Policy, Tenant
from tenants.scoping import tenant_scope
from tenants.services import changes
from tenants.services.fields import fill

_SETTINGS = (*Tenant.LIMITS, "suspended")


def create_tenant(caller: Caller, values: Mapping[str, Any]) -> Tenant:
    """`values` has the `slug`. The tenant starts with a default policy."""
    caller.require(Power.OPERATE, "create a tenant")
    tenant = Tenant()
    fill(tenant, values, ("slug", *_SETTINGS))
    with transaction.atomic():
        changes.save(caller, tenant)
        with tenant_scope(tenant.pk):
            changes.save(caller, Policy(tenant=tenant, name=Policy.DEFAULT_NAME))
    return tenant


def change_tenant(caller: Caller, tenant: Tenant, values: Mapping[str, Any]) -> None:
    """Suspending it also cancels its running scripts."""
    caller.require(Power.OPERATE, "change a tenant's limits, or suspend it")
    fill(tenant, values, _SETTINGS)
    changes.save(caller, tenant)


def delete_tenant(caller: Caller, tenant: Tenant) -> None:
    """With its history."""
    caller.require(Power.OPERATE, "delete a tenant")
    with tenant_scope(tenant.pk), without_timeouts():
        changes.delete(caller, tenant)
