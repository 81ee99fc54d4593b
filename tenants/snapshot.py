"""All that serving a tenant needs from the database, as of one revision."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from tenants.callers import OPERATOR, Caller, Power
from tenants.catalog.catalog import Catalog
from tenants.catalog.view import CatalogView
from tenants.models import Guardrails, Tenant
from tenants.scoping import tenant_scope
from tenants.sources.oauth.accounts import Account, Seat, load_accounts


@dataclass(frozen=True, eq=False)
class Snapshot:
    tenant_id: int
    revision: uuid.UUID
    catalog_revision: uuid.UUID
    worker_pool_size: int
    max_concurrent_executions: int
    is_suspended: bool
    catalog: Catalog
    accounts: Mapping[Seat, Account]  # at sources with OAuth
    views: Mapping[str, CatalogView]  # by the policy's name
    callers: Mapping[str, Caller]  # by id
    key_holders: Mapping[str, Caller]  # by the key's digest
    clients: Mapping[int, Caller]  # by the grant's id

    @classmethod
    def load(cls, slug: str, previous: Self | None) -> Self | None:
        # The revisions are read first, so a change that lands during the rest leads to another load.
        tenant = Tenant.objects.filter(slug=slug).first()
        if tenant is None:
            return None
        with tenant_scope(tenant.pk):
            keys = tenant.key_set.filter(revoked_at=None).select_related("policy")
            key_holders = {key.digest: key.caller() for key in keys}
            members = tenant.member_set.filter(user__is_active=True).select_related("policy", "user")
            callers = {
                caller.id: caller for caller in (*key_holders.values(), *(member.caller() for member in members))
            }
            clients = {
                pk: replace(callers[f"user:{user_id}"], client=name, grant_id=pk)
                for pk, user_id, name in tenant.clientgrant_set.values_list("pk", "member__user", "client_name")
                if f"user:{user_id}" in callers
            }
            guardrails = Guardrails.current()
            policies = [policy.spec(guardrails) for policy in tenant.policy_set.all()]
            if previous and previous.catalog_revision == tenant.catalog_revision:
                catalog = previous.catalog
            else:
                catalog = Catalog.load(tenant)
            accounts = load_accounts(catalog.sources)
        return cls(
            tenant_id=tenant.pk,
            revision=tenant.revision,
            catalog_revision=tenant.catalog_revision,
            worker_pool_size=tenant.worker_pool_size,
            max_concurrent_executions=tenant.max_concurrent_executions,
            is_suspended=tenant.suspended,
            catalog=catalog,
            accounts=accounts,
            views={policy.name: CatalogView(catalog, policy) for policy in policies},
            callers=callers,
            key_holders=key_holders,
            clients=clients,
        )

    def view_for(self, caller: Caller) -> CatalogView | None:
        """What the caller may use now, or None if its access has ended."""
        current = caller if caller.role == OPERATOR else self.callers.get(caller.id)
        if self.is_suspended or current is None or self.tenant_id != caller.tenant_id:
            return None
        if caller.grant_id is not None and caller.grant_id not in self.clients:
            return None
        if current.expires_at is not None and current.expires_at <= time.time():
            return None
        return self.views.get(
            caller.policy if caller.has_chosen_policy and current.can(Power.ADMINISTER) else current.policy
        )
