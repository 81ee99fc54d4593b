"""Sets up the SDK's client from a source's settings, and words its errors for an admin."""

import re
from dataclasses import replace

import httpx2
from mcp.client.oauth import (
    AuthorizationServerMetadata,
    Challenge,
    Discovery,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
    client_credentials,
)

from tenants.sources.addresses import site_of
from tenants.sources.config import OpenApiConfig, SourceSpec
from tenants.sources.oauth.config import OAuthConfig
from tenants.sources.oauth.store import AccountStore
from tenants.sources.oauth.transport import GuardedTransport

_ADVICE_FOR_PROGRAMMERS = re.compile(r"\. [^.]*(?:ServerSettings|\w=).*")


def user_auth(spec: SourceSpec, account_id: int | None, redirect_uri: str | None = None) -> UserAuth:
    """Without an account, tokens live in memory. Raises OAuthError."""
    url = spec.config.protected_url
    app = OAuthApp(
        "Codemode",
        store=InMemoryOAuthStore() if account_id is None else AccountStore(spec.tenant_id, account_id),
        server_settings={url: _settings(spec, redirect_uri)},
        steps=_ApiSteps() if isinstance(spec.config, OpenApiConfig) else None,
        http_client_factory=lambda: httpx2.AsyncClient(transport=GuardedTransport(spec), trust_env=False),
    )
    return app.auth(url, user_id=f"account:{account_id}")


def explain(error: OAuthError) -> str:
    """Never the provider's own description, which could hold anything."""
    if isinstance(error, PreRegistrationRequiredError):
        return f"its provider does not register clients itself. Set oauth.client_id, with the issuer {error.issuer}"
    text = _ADVICE_FOR_PROGRAMMERS.sub("", str(error)).rstrip(".")
    return f"{text}, since OAuth needs HTTPS" if error.reason == "insecure_server_url" else text


def _settings(spec: SourceSpec, redirect_uri: str | None) -> ServerSettings:
    oauth = spec.oauth
    assert oauth
    is_client = oauth.account == "client"
    settings = ServerSettings(
        client=_client(oauth, spec.credentials.client_secret),
        issuer=oauth.issuer,
        grant=client_credentials if is_client else None,
        scopes=oauth.scopes or ([] if is_client else None),
        redirect_uri=redirect_uri,
        # An admin chose this client's provider, so no server can put another in its place. PKCE is sent all the same.
        allow_fixed_redirect_uri=bool(oauth.client_id),
        assume_pkce_support=bool(oauth.client_id),
    )
    if isinstance(spec.config, OpenApiConfig):  # MCP demands the parameter `resource`, which other providers refuse
        omitted = {"resource": None}
        return replace(settings, resource=spec.config.protected_url, authorization_params=omitted, token_params=omitted)
    return settings


def _client(oauth: OAuthConfig, secret: str) -> RegisteredClient | None:
    if not oauth.client_id:
        return None
    issuer, metadata = oauth.issuer or site_of(oauth.token_url or ""), None
    if oauth.token_url:
        metadata = AuthorizationServerMetadata(
            issuer=issuer,
            token_endpoint=oauth.token_url,
            authorization_endpoint=oauth.authorization_url,
            revocation_endpoint=oauth.revocation_url,
        )
    return RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=secret or None, metadata=metadata)


class _ApiSteps(OAuthSteps):
    async def discover(self, ctx: StepContext, /) -> Discovery:
        """Without a challenge in hand, the SDK would POST an MCP request to the API to get one."""
        params = {"resource_metadata": f"{ctx.server_url}/.well-known/oauth-protected-resource"}
        return await super().discover(replace(ctx, challenge=Challenge(server_url=ctx.server_url, params=params)))
