from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_delete, post_save


class TenantsConfig(AppConfig):
    name = "tenants"

    def ready(self) -> None:
        from django.contrib.auth.models import User

        from tenants.models import Key, Member, Policy, Source, SourceAccount, Tenant, TenantOwned, Tool

        def announce(instance: TenantOwned, **_: Any) -> None:
            Tenant.announce_change(instance.tenant_id, catalog=isinstance(instance, Source | Tool))

        def announce_user(instance: User, update_fields: Any, **_: Any) -> None:
            if update_fields != {"last_login"}:  # it may have been deactivated
                for tenant_id in Tenant.objects.filter(member__user=instance).values_list("pk", flat=True):
                    Tenant.announce_change(tenant_id, catalog=False)

        def forget_accounts(instance: Member, **_: Any) -> None:
            SourceAccount._base_manager.filter(tenant=instance.tenant_id, user=instance.user_id).delete()

        post_delete.connect(forget_accounts, Member, weak=False)
        post_save.connect(announce_user, User, weak=False)
        for model in (Key, Member, Policy, Source, Tool):
            post_save.connect(announce, model, weak=False)
        for model in (Key, Member, Policy, Source):  # tools are only ever deleted in bulk, which a listener would slow
            post_delete.connect(announce, model, weak=False)
