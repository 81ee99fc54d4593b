"""Tenancy fails closed: tenant data can be read or written only inside a scope that names its tenant."""

from contextlib import AbstractContextManager
from typing import TypeVar

from django.db import models
from django_scopes import ScopeError, get_scope, scope, scopes_disabled

Row = TypeVar("Row", bound=models.Model)


def tenant_scope(tenant_id: int) -> AbstractContextManager[None]:
    entered: AbstractContextManager[None] = scope(tenant=tenant_id)
    return entered


def every_tenant() -> AbstractContextManager[None]:
    """For the operator, and for upkeep that no tenant asks for."""
    entered: AbstractContextManager[None] = scopes_disabled()
    return entered


def tenant_in_scope() -> int | None:
    """The current tenant, or None under `every_tenant`. Raises ScopeError outside both."""
    current = get_scope()
    if not current.get("_enabled", True):
        return None
    if current.get("tenant") is None:
        raise ScopeError("Tenant data was used with no tenant in scope.")
    return int(current["tenant"])


class TenantManager(models.Manager[Row]):
    """Unlike the manager of django-scopes, this one does not read a None tenant as everyone."""

    def get_queryset(self) -> models.QuerySet[Row]:
        tenant_id = tenant_in_scope()
        rows = super().get_queryset()
        return rows if tenant_id is None else rows.filter(tenant_id=tenant_id)
