"""One account's access token, kept in memory for as long as it is good."""

import asyncio
from collections import deque
from contextlib import suppress
from functools import cached_property

from django.db import DatabaseError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, Tokens, UserAuth

from tenants.database import in_thread
from tenants.models import SourceAccount
from tenants.redaction import CredentialFilter
from tenants.scoping import tenant_scope
from tenants.sources.base import Bearer, CallError, unavailable
from tenants.sources.config import SourceSpec
from tenants.sources.oauth.accounts import Account, next_step
from tenants.sources.oauth.provider import explain, user_auth
from tenants.tasks import spawn

REMEMBERED_TOKENS = 8  # a reply can quote a token that has been replaced since its request


class AccountTokens(Bearer):
    def __init__(self, spec: SourceSpec, account: Account | None) -> None:
        assert spec.oauth
        self.filter = CredentialFilter(spec.named_values())
        self._spec = spec
        self._mode = spec.oauth.account
        self._account = account
        self._tokens: Tokens | None = None
        self._seen: deque[str] = deque(maxlen=REMEMBERED_TOKENS)
        self._renewals: dict[str | None, asyncio.Task[str | CallError]] = {}  # by the token that was rejected

    @cached_property
    def _auth(self) -> UserAuth:
        return user_auth(self._spec, self._account.id if self._account else None)

    async def token(self, rejected: str | None = None) -> str:
        if self._tokens and not self._tokens.expires_soon and self._tokens.access_token != rejected:
            return self._tokens.access_token
        # A task of its own, which a cancelled script leaves running: a rotated token must reach the store.
        if rejected not in self._renewals:
            self._renewals[rejected] = spawn(self._renew(rejected))
        outcome = await asyncio.shield(self._renewals[rejected])
        if isinstance(outcome, CallError):
            raise CallError(outcome.code, outcome.message)
        return outcome

    async def check(self) -> None:
        if self._mode == "client":
            await self.token()
        elif self._account is None:
            try:
                await self._auth.discover()
            except OAuthError as error:
                raise self._failure(error) from None

    async def close(self) -> None:
        if self._renewals:
            await asyncio.wait(list(self._renewals.values()))

    async def _renew(self, rejected: str | None) -> str | CallError:
        """Takes the stored token if another process has renewed it already."""
        try:
            token = await self._auth.get_access_token(rejected_token=rejected)
            self._keep(token, await self._auth.get_tokens())
            await in_thread(self._note)(needs_sign_in=False)
            return token
        except OAuthError as error:
            if not isinstance(error, AuthorizationRequiredError) or self._mode == "client":
                return self._failure(error)
            await in_thread(self._note)(needs_sign_in=True)
            return CallError("authorization_required", next_step(self._spec.name, self._mode))
        finally:
            del self._renewals[rejected]

    def _keep(self, token: str, stored: Tokens | None) -> None:
        self._tokens = stored
        for secret in (token, *((stored.access_token, stored.refresh_token) if stored else ())):
            if secret and secret not in self._seen:
                self._seen.append(secret)
        seen = {f"oauth {number} token": secret for number, secret in enumerate(self._seen)}
        self.filter = CredentialFilter(self._spec.named_values() | seen)

    def _note(self, *, needs_sign_in: bool) -> None:
        """For the console to show."""
        if self._account:
            with tenant_scope(self._spec.tenant_id), suppress(DatabaseError):
                row = SourceAccount.objects.filter(pk=self._account.id, connected_at=self._account.connected_at)
                if row.exclude(needs_sign_in=needs_sign_in).exists():
                    row.update(needs_sign_in=needs_sign_in)

    def _failure(self, error: OAuthError) -> CallError:
        return unavailable(self._spec.name, f"OAuth failed: {explain(error)}")
