"""Connects and disconnects accounts at sources' OAuth providers: a person's own, or a source's shared one."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from mcp.client.oauth import OAuthError, UserAuth

from tenants.callers import Caller, Power
from tenants.encryption import DecryptionError
from tenants.models import Change, KeyCheck, Source, SourceAccount, Tenant
from tenants.services import changes
from tenants.sources.addresses import site_of
from tenants.sources.config import SourceSpec
from tenants.sources.oauth.accounts import connected, syncing_account, user_id_of
from tenants.sources.oauth.provider import explain, user_auth

PROVIDER_TIMEOUT_S = 45
NOT_YOURS = "This sign-in was not started by you in this browser, or it has expired. Connect again."

Result = TypeVar("Result")


def redirect_uri(caller: Caller, source: Source) -> str:
    """With dynamic registration the source chooses the provider, so each provider gets an address of its own."""
    provider = "registered" if source.config["oauth"].get("client_id") else "{issuer_hash}"
    return f"{settings.CODEMODE_PUBLIC_URL}/console/t/{caller.tenant}/connections/{source.name}/callback/{provider}/"


def token_recipients(source: Source) -> list[str]:
    """The sites that an admin has chosen to receive an account's tokens, which need not be where people sign in."""
    spec = _spec(source)
    urls = (spec.config.protected_url, spec.oauth and spec.oauth.provider)
    return list(dict.fromkeys(site_of(url) for url in urls if url))


def start_connecting(caller: Caller, source: Source, session: str) -> str:
    """Returns the provider's address to send the browser to. Only the browser of this `session` can finish."""
    user_id, spec = _owner(caller, source), _spec(source)
    fresh = {"tenant_id": source.tenant_id, "source": source, "user_id": user_id, "binding": spec.binding}
    with transaction.atomic():
        KeyCheck.require_match()  # a binding is made with the key
        source.accounts.filter(user=user_id).exclude(binding=spec.binding).delete()
        account, _ = SourceAccount.objects.filter(source=source, user=user_id).get_or_create(defaults=fresh)
    return _ask(caller, account, lambda auth: auth.start_authorization(session_id=f"{caller.id} {session}")).url


def finish_connecting(caller: Caller, source: Source, session: str, callback_url: str) -> bool:
    """Returns whether this account is the one that lists the source's tools."""
    spec = _spec(source)
    account = source.accounts.filter(user=_owner(caller, source), binding=spec.binding).first()
    if account is None:
        raise ValidationError(NOT_YOURS)
    result = _ask(
        caller, account, lambda auth: auth.finish_authorization(callback_url, session_id=f"{caller.id} {session}")
    )
    if not (result.repeated and account.connected_at):
        with transaction.atomic():
            row = SourceAccount.objects.filter(pk=account.pk)
            if not row.update(connected_at=timezone.now(), connected_by=caller.name, needs_sign_in=False):
                raise ValidationError("The account was disconnected meanwhile.")
            _announce(caller, Change.Action.CHANGED if account.connected_at else Change.Action.CREATED, account)
    return syncing_account(spec) == account


def disconnect(caller: Caller, source: Source) -> bool:
    """Returns whether the provider also revoked the tokens."""
    with transaction.atomic():
        account = connected().select_for_update().filter(source=source, user=_owner(caller, source)).first()
        if account is None:
            raise ValidationError("No account is connected.")
        # Calls stop now, however long the provider takes.
        SourceAccount.objects.filter(pk=account.pk).update(connected_at=None)
        _announce(caller, Change.Action.DELETED, account)
    try:
        with suppress(ValidationError):
            return _ask(caller, account, lambda auth: auth.delete_tokens())
        return False
    finally:
        SourceAccount.objects.filter(pk=account.pk, connected_at=None).delete()


def _owner(caller: Caller, source: Source) -> int | None:
    """The user whose account the caller may connect, or None for the shared one."""
    if source.oauth_account == "shared":
        caller.require(Power.ADMINISTER, "connect or disconnect a shared account")
        return None
    if source.oauth_account != "member" or (user_id := user_id_of(caller)) is None:
        raise ValidationError(f"Source {source.name} takes no sign-in.")
    return user_id


def _spec(source: Source) -> SourceSpec:
    try:
        return source.spec()
    except DecryptionError as error:
        raise ValidationError(f"The source cannot be used: {error}.") from None


def _announce(caller: Caller, action: str, account: SourceAccount) -> None:
    changes.log(caller, action, account, {})
    Tenant.announce_change(account.tenant_id, catalog=False)


def _ask(caller: Caller, account: SourceAccount, step: Callable[[UserAuth], Awaitable[Result]]) -> Result:
    spec, callback = _spec(account.source), redirect_uri(caller, account.source)
    if spec.binding != account.binding:
        raise ValidationError("The source's settings have changed. Connect again.")

    async def run() -> Result:
        async with asyncio.timeout(PROVIDER_TIMEOUT_S):
            return await step(user_auth(spec, account.pk, callback))

    try:
        return async_to_sync(run)()
    except TimeoutError:
        raise ValidationError(f"The provider of {spec.name} did not answer in {PROVIDER_TIMEOUT_S} s.") from None
    except OAuthError as error:
        if error.reason in ("wrong_user", "wrong_session", "unknown_state"):
            raise ValidationError(NOT_YOURS) from None
        raise ValidationError(f"Could not connect {spec.name}: {explain(error)}.") from None
