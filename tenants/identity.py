"""Finds the Caller behind a key or a signed-in user, from the database. MCP uses a snapshot instead."""

from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import QuerySet

from tenants.callers import OPERATOR, Caller
from tenants.models import Key, Member, OperatorKey, Policy, Tenant
from tenants.scoping import every_tenant

# These lookups use `every_tenant`, as they are what establishes the tenant.


def tenants_of(user: User) -> QuerySet[Tenant]:
    return Tenant.objects.all() if user.is_superuser else Tenant.objects.filter(member__user=user)


def caller_for_user(user: User, slug: str | None) -> Caller | None:
    """None if the user has no place in that tenant. Without a `slug`, only an operator has one."""
    if not user.is_active:
        return None
    if user.is_superuser:
        return _operator(f"user:{user.pk}", user.get_username(), slug, "console")
    member = membership(user, slug)
    return replace(member.caller(), via="console") if member else None


def membership(user: User, slug: str | None) -> Member | None:
    with every_tenant():
        return Member.objects.select_related("tenant", "policy", "user").filter(user=user, tenant__slug=slug).first()


def caller_for_key(secret: str, slug: str | None) -> Caller | None:
    digest = Key.digest_of(secret)
    with every_tenant():
        key = Key.objects.select_related("tenant", "policy").filter(digest=digest, tenant__slug=slug).first()
        if key and key.status == "active":
            key.note_use()
            return replace(key.caller(), via="api")
    operator_key = OperatorKey.objects.filter(digest=digest).first()
    if operator_key and operator_key.status == "active":
        operator_key.note_use()
        return _operator(f"operator-key:{operator_key.pk}", str(operator_key), slug, "api")
    return None


def _operator(identity: str, name: str, slug: str | None, via: str) -> Caller | None:
    if slug is None:
        return Caller(0, "", identity, name, OPERATOR, "", via)
    tenant = Tenant.objects.filter(slug=slug).first()
    return Caller(tenant.pk, slug, identity, name, OPERATOR, Policy.DEFAULT_NAME, via) if tenant else None
