"""A source's setting `oauth`."""

import re
from collections.abc import Iterable
from typing import Literal
from urllib.parse import unquote

import msgspec
from django.core.exceptions import ValidationError

from tenants.sources.addresses import check_url, origin_of

_SAFE_FOR_TOKENS = re.compile(r"(?i)https://|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?([/?]|$)")


class OAuthConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    account: Literal["client", "shared", "member"]
    client_id: str | None = None
    scopes: list[str] | None = None
    issuer: str | None = None
    authorization_url: str | None = None
    token_url: str | None = None
    revocation_url: str | None = None

    @property
    def provider(self) -> str:
        """Who receives the client secret. Empty if the source itself says who gives its tokens."""
        return self.token_url or self.issuer or ""

    def check(self, secret: str, headers: Iterable[str]) -> None:
        for name in ("issuer", "authorization_url", "token_url", "revocation_url"):
            if (url := getattr(self, name)) is not None:
                check_oauth_url(f"oauth.{name}", url)
        for name in ("issuer", "revocation_url"):
            if self.token_url and origin_of(getattr(self, name) or self.token_url) != origin_of(self.token_url):
                raise ValidationError(f"oauth.{name}: Beside token_url, it must have the same scheme, host and port.")
        if not all(re.fullmatch(r"[!-~]+", scope) for scope in self.scopes or ()):
            raise ValidationError("oauth.scopes: Give each scope by itself, without spaces.")
        if (self.authorization_url or self.revocation_url) and not self.token_url:
            raise ValidationError("oauth.token_url: Give it too, or name only the issuer.")
        if self.token_url and not self.authorization_url and self.account != "client":
            raise ValidationError("oauth.authorization_url: Give it too, or name only the issuer.")
        if not self.client_id and (self.token_url or self.account == "client" or secret):
            raise ValidationError("oauth.client_id: Register a client with the provider, and give its id.")
        if self.client_id and not self.provider:
            raise ValidationError("oauth.issuer: Give it or token_url, or the source would choose who gets the secret.")
        if self.account == "client" and not secret:
            raise ValidationError(
                "client_secret: Give it, and again whenever the source's address or provider changes."
            )
        if "authorization" in map(str.lower, headers):
            raise ValidationError("headers: OAuth sets Authorization. Remove that header.")


def check_oauth_url(name: str, url: str) -> None:
    check_url(name, url)
    if not _SAFE_FOR_TOKENS.match(url):
        raise ValidationError(f"{name}: OAuth needs https://, except on this machine.")
    if not url.isascii() or "\\" in unquote(url):
        raise ValidationError(f"{name}: For OAuth, write it in ASCII and without a backslash.")
