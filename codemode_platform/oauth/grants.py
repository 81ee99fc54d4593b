"""The life of a grant: consent, tokens and revocation.

Codes and tokens are not in the toolkit's tables, which know no tenant, keep codes readable and forget spent ones.
"""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from codemode_platform.oauth.models import Registration
from tenants.callers import Caller, Power
from tenants.models import Change, ClientGrant, ClientToken, Key, Member, Tenant
from tenants.scoping import every_tenant, tenant_scope
from tenants.services import changes

CODE_LIFE = timedelta(minutes=5)
REFRESH_LIFE = timedelta(days=30)
REFRESH_GRACE = timedelta(seconds=60)  # for a client that races with itself, or lost our reply
MAX_GRANTS = 100  # of one member

Kind = ClientToken.Kind


def visible_grants(caller: Caller) -> QuerySet[ClientGrant]:
    """Whoever sees a grant may revoke it."""
    grants = ClientGrant.objects.filter(expires_at__gt=timezone.now()).select_related("member__user")
    return grants if caller.can(Power.ADMINISTER) else grants.filter(member__user=int(caller.id.removeprefix("user:")))


def allow(member: Member, client: Any, redirect_uri: str, code: str, code_challenge: str) -> None:
    """Needs no scope."""
    with tenant_scope(member.tenant_id), transaction.atomic():
        if ClientGrant.objects.filter(member=member, expires_at__gt=timezone.now()).count() >= MAX_GRANTS:
            raise ValidationError(f"You have {MAX_GRANTS} clients in this tenant. Revoke one under Clients first.")
        grant = ClientGrant(
            tenant_id=member.tenant_id,
            member=member,
            client_id=client.client_id,
            client_name=client.name,
            redirect_uri=redirect_uri,
            code_challenge=code_challenge,
            expires_at=timezone.now() + CODE_LIFE,
        )
        changes.save(replace(member.caller(), via="console"), grant)
        _store(grant, Kind.CODE, code, CODE_LIFE)
        Tenant.announce_change(grant.tenant_id, catalog=False)


def find_token(client_id: str, secret: str, *kinds: str) -> ClientToken | None:
    """Needs no scope. A spent one is found too."""
    with every_tenant():  # the secret is what establishes the tenant
        tokens = ClientToken.objects.select_related("grant__tenant", "grant__member__user")
        usable = tokens.filter(kind__in=kinds, grant__client_id=client_id, expires_at__gt=timezone.now())
        return usable.filter(digest=Key.digest_of(secret)).first()


def exchange(token: ClientToken, secret: str) -> dict[str, Any] | None:
    """Spends a code or refresh token on new tokens. A second use means that it was copied, and ends the grant.

    A refresh token may be repeated while its successor is new and unused. Each repeat gets that same successor, so a
    grant never has two, and a copy that was used within the grace is still noticed at a later refresh.

    It changes no revision: earlier access tokens, and the scripts that they started, run their course.
    """
    grant, now, refresh = token.grant, timezone.now(), _successor_of(secret)
    with tenant_scope(grant.tenant_id), transaction.atomic():
        # The grant is locked first, as a revocation does.
        if not ClientGrant.objects.filter(pk=grant.pk).update(renewed_at=now, expires_at=now + REFRESH_LIFE):
            return None
        if ClientToken.objects.filter(pk=token.pk, is_spent=False).update(is_spent=True):
            _store(grant, Kind.REFRESH, refresh, REFRESH_LIFE)
        elif token.kind == Kind.CODE or not _is_new_and_unused(refresh):
            revoke_for_client(grant, f"Its {'code' if token.kind == Kind.CODE else 'refresh token'} was used twice.")
            return None
        access = ClientToken.new_access_secret(grant.tenant.slug)
        _store(grant, Kind.ACCESS, access, ClientToken.ACCESS_LIFE)
        Registration.objects.filter(application__client_id=grant.client_id).update(
            kept_until=now + Registration.USED_LIFE
        )
    return {"access_token": access, "refresh_token": refresh, "expires_in": ClientToken.ACCESS_LIFE.seconds}


def revoke(caller: Caller, grant: ClientGrant, reason: str = "") -> None:
    with transaction.atomic():
        if ClientGrant.objects.select_for_update().filter(pk=grant.pk).first() is None:
            return
        fields = {name: [getattr(grant, name), None] for name in grant.LOGGED}
        changes.log(caller, Change.Action.DELETED, grant, fields | ({"reason": [None, reason]} if reason else {}))
        grant.delete()
        Tenant.announce_change(grant.tenant_id, catalog=False)


def revoke_for_client(grant: ClientGrant, reason: str) -> None:
    """Needs no scope."""
    with tenant_scope(grant.tenant_id):
        revoke(replace(grant.member.caller(), name=str(grant)[:150], via="oauth"), grant, reason)


def _successor_of(secret: str) -> str:
    """Derived under the secret key, so that any node can give it again though only its hash is stored."""
    return "cmr_" + salted_hmac("codemode.refresh", secret, algorithm="sha256").hexdigest()[:48]


def _is_new_and_unused(refresh: str) -> bool:
    new = ClientToken.objects.filter(expires_at__gt=timezone.now() + REFRESH_LIFE - REFRESH_GRACE)
    return new.filter(digest=Key.digest_of(refresh), is_spent=False).exists()


def _store(grant: ClientGrant, kind: str, secret: str, life: timedelta) -> None:
    digest, expires_at = Key.digest_of(secret), timezone.now() + life
    ClientToken.objects.create(tenant_id=grant.tenant_id, grant=grant, kind=kind, digest=digest, expires_at=expires_at)
