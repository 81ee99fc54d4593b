"""Writes a tenant as a file that `apply` takes back without a change."""

from typing import Any

import yaml
from django.db.models import Model

from tenants.models import ApprovalSettings, Policy, Source, Tenant
from tenants.scoping import tenant_scope


def export_tenant(tenant: Tenant) -> str:
    with tenant_scope(tenant.pk):
        sources = list(tenant.source_set.all())
        data = {
            "tenant": tenant.slug,
            "limits": _values(tenant, Tenant.LIMITS),
            "sources": [_source(source) for source in sources],
            "policies": {policy.name: _values(policy, Policy.SETTINGS) for policy in tenant.policy_set.all()},
        }
        if (approvals := ApprovalSettings.of(tenant.pk)).pk:
            data["approvals"] = {"expire_after_minutes": approvals.expire_after_minutes}
    text = yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
    guarded = [source.name for source in sources if source.encrypted_credentials]
    if guarded := guarded + ["the webhook"] * bool(approvals.encrypted_webhook):
        return f"# Left out: the credentials of {', '.join(guarded)}. Applying this file keeps them.\n{text}"
    return text


def _source(source: Source) -> dict[str, Any]:
    return {"name": source.name, "kind": source.kind, **source.config, **_values(source, Source.SETTINGS)}


def _values(row: Model, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value if (value := getattr(row, name)) != "" else None for name in names}
