from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        from tenants.models import Key, Member, Policy, Source, Tenant, TenantOwned, Tool

        def announce(instance: TenantOwned, **_: Any) -> None:
            Tenant.announce_change(instance.tenant_id, catalog=isinstance(instance, Source | Tool))

        for model in (Key, Member, Policy, Source, Tool):
            post_save.connect(announce, model, weak=False)
        for model in (Key, Member, Policy, Source):  # tools are only ever deleted in bulk, which a listener would slow
            post_delete.connect(announce, model, weak=False)
