"""Whose account a call or a sync goes through."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from tenants.callers import Caller, Role
from tenants.models import Member, Source, SourceAccount
from tenants.sources.base import CallError
from tenants.sources.config import SourceSpec


class Account(NamedTuple):
    """One sign-in. The next may be of someone else at the provider, so it must not inherit a session."""

    id: int
    connected_at: datetime | None


class Seat(NamedTuple):
    """A source, as one person reaches it or as everyone does."""

    source: str
    user_id: int | None = None


def user_id_of(caller: Caller) -> int | None:
    """None for a key or the command line."""
    kind, _, number = caller.id.partition(":")
    return int(number) if kind == "user" else None


def connected() -> QuerySet[SourceAccount]:
    return SourceAccount.objects.exclude(connected_at=None)


def load_accounts(specs: Mapping[str, object]) -> dict[Seat, Account]:
    """Those that were connected under these very settings."""
    bindings = {name: spec.binding for name, spec in specs.items() if isinstance(spec, SourceSpec) and spec.oauth}
    rows = connected().filter(source__name__in=bindings)
    return {
        Seat(name, user_id): Account(pk, at)
        for name, user_id, pk, at, binding in rows.values_list("source__name", "user", "pk", "connected_at", "binding")
        if binding == bindings[name]
    }


def syncing_account(spec: SourceSpec) -> SourceAccount | None:
    """The shared account, or else that of the admin who has been connected longest. `spec` may be a mere draft."""
    admins = Member.objects.filter(role=Role.ADMIN).values("user")
    is_trusted = Q(user=None) | Q(Q(user__in=admins) | Q(user__is_superuser=True), user__is_active=True)
    rows = connected().filter(is_trusted, source__name=spec.name, binding=spec.binding)
    return rows.select_related("user").order_by("needs_sign_in", "connected_at").first()


def settle_accounts(source: Source) -> None:
    """After a source is saved: no token outlives the settings that it was given under."""
    spec = source.spec()
    source.accounts.exclude(binding=spec.binding).delete()
    if spec.oauth and spec.oauth.account == "client":
        fresh = {"binding": spec.binding, "connected_at": timezone.now()}
        SourceAccount.objects.get_or_create(tenant_id=source.tenant_id, source=source, user=None, defaults=fresh)


def sign_in_needed(spec: SourceSpec, caller: Caller) -> CallError:
    """Tells this caller who must sign in, and where."""
    console, user_id = f"{settings.CODEMODE_PUBLIC_URL}/console/t/{caller.tenant}", user_id_of(caller)
    if not spec.is_personal:
        advice = (
            f"is not connected. Tell the user that an admin can connect it at {console}/sources/{spec.name}/status/"
        )
    elif user_id is None:
        advice = "needs a member's sign-in, and a key is no person. Tell the user to connect this client by OAuth."
    else:
        link = f"{console}/connections/{spec.name}/?user={user_id}"
        advice = f"needs the user's own account. Call again once they have connected it at {link}"
    return CallError("authorization_required", f"The tool did not run: source {spec.name} {advice}")


def next_step(name: str, account: str) -> str:
    """For an admin, about a source that has no account to list its tools with."""
    whose = "its shared account" if account == "shared" else "their own account"
    return f"Source {name} is not connected. An admin connects {whose} on the source's page in the console."
