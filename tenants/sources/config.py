"""The settings of each kind of source. Importing this loads no client library."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

import msgspec
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac

from tenants.redaction import MIN_SECRET_CHARS
from tenants.sources.addresses import check_url, origin_of, site_of
from tenants.sources.credentials import Credentials, variables_in
from tenants.sources.oauth.config import OAuthConfig, check_oauth_url
from tenants.sources.url_secrets import PathSecrets, has_variables_past_host, secrets_in

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
HEADERS_OF_THE_TRANSPORT = {"host", "content-length", "transfer-encoding", "connection"}


class SourceConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    connector: ClassVar[str]
    credential_fields: ClassVar[tuple[str, ...]] = ()
    url_fields: ClassVar[tuple[str, ...]] = ()  # those that may hold a secret
    touches_host: ClassVar[bool] = False  # so only the operator may configure it

    @property
    def document_path(self) -> str | None:
        """A file that `apply` reads and stores with the source, since no server need have it."""
        return None

    @property
    def origin(self) -> str:
        """Who receives the credentials."""
        raise NotImplementedError

    @property
    def protected_url(self) -> str:
        """What its OAuth tokens are for."""
        raise NotImplementedError

    @property
    def listing_url(self) -> str | None:
        """The address to which a sync may send a token."""
        return self.protected_url

    def path_secrets(self, credentials: Credentials) -> PathSecrets:
        """Beside another credential, what merely looks random is an id, which results repeat."""
        return PathSecrets.LABELLED if credentials.can_sign_in else PathSecrets.RANDOM

    def check(self, written: Mapping[str, Any], credentials: Credentials) -> None:
        """Raise ValidationError for what types cannot rule out. `written` still has its ${VARIABLES}."""


class PythonConfig(SourceConfig, frozen=True):
    connector = "tenants.sources.python.PythonConnector"
    touches_host = True

    toolset: str

    @property
    def origin(self) -> str:
        return self.toolset


class McpConfig(SourceConfig, frozen=True):
    connector = "tenants.sources.mcp.connector.McpConnector"
    credential_fields = ("headers", "client_secret")
    url_fields = ("url",)

    url: str
    oauth: OAuthConfig | None = None

    @property
    def origin(self) -> str:
        return origin_of(self.url) + _with_provider(self.oauth)

    @property
    def protected_url(self) -> str:
        return self.url

    def path_secrets(self, credentials: Credentials) -> PathSecrets:
        return PathSecrets.NONE if self.oauth else super().path_secrets(credentials)  # whoever signs in sees it

    def check(self, written: Mapping[str, Any], credentials: Credentials) -> None:
        check_url("url", self.url)
        check_headers(credentials.headers)
        _check_oauth(self.oauth, "url", self.url, credentials)
        if self.oauth and has_variables_past_host(written["url"]):
            raise ValidationError(
                "url: With OAuth it cannot hold a secret: whoever signs in sees the address. "
                "Give it without one, and with its path written out."
            )


class StdioConfig(SourceConfig, frozen=True):
    connector = "tenants.sources.mcp.connector.StdioConnector"
    credential_fields = ("env",)
    touches_host = True

    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    cwd: str | None = None

    @property
    def origin(self) -> str:
        return self.command[0]

    def check(self, written: Mapping[str, Any], credentials: Credentials) -> None:
        if "\0" in "".join([*self.command, *credentials.env.values()]) or not self.command[0]:
            raise ValidationError("command: Give the program, then each of its arguments.")
        if not all(re.fullmatch(r"[^=\0]+", name) for name in credentials.env):
            raise ValidationError("env: A variable's name cannot be empty or hold =.")


class OpenApiConfig(SourceConfig, frozen=True):
    connector = "tenants.sources.openapi.connector.OpenApiConnector"
    credential_fields = ("headers", "auth", "client_secret")
    url_fields = ("spec", "base_url")

    spec: Annotated[str, msgspec.Meta(min_length=1)]
    base_url: str | None = None
    server_variables: dict[str, str | int] = {}
    include: list[str] = []
    exclude: list[str] = []
    oauth: OAuthConfig | None = None

    @property
    def document_path(self) -> str | None:
        return None if "://" in self.spec else self.spec

    @property
    def origin(self) -> str:
        # The document's host counts too: its address can hold variables, and it says where in a request secrets go.
        urls = (self.base_url, None if self.document_path else self.spec)
        return " ".join(origin_of(url) if url else "-" for url in urls) + _with_provider(self.oauth)

    @property
    def protected_url(self) -> str:
        return site_of(self.base_url or "")

    @property
    def listing_url(self) -> str | None:
        is_at_api = self.document_path is None and origin_of(self.spec) == origin_of(self.protected_url)
        return self.spec if is_at_api else None

    def path_secrets(self, credentials: Credentials) -> PathSecrets:
        return PathSecrets.LABELLED if self.oauth else super().path_secrets(credentials)

    def check(self, written: Mapping[str, Any], credentials: Credentials) -> None:
        if self.document_path is None:
            check_url("spec", self.spec)
        elif "\0" in self.spec:
            raise ValidationError("spec: Give a file's path, or an address.")
        if self.base_url is not None:
            check_url("base_url", self.base_url)
            if self.server_variables:
                raise ValidationError("server_variables: They have no effect beside base_url. Give only one of them.")
        elif credentials.headers or credentials.auth or self.oauth or variables_in(written.get("server_variables")):
            raise ValidationError(
                "base_url: A source with credentials needs one, or its document would decide who receives them."
            )
        check_headers(credentials.headers)
        _check_oauth(self.oauth, "base_url", self.base_url or "", credentials)
        if self.oauth and not self.oauth.provider:
            raise ValidationError("oauth.issuer: An API needs it, or else token_url.")
        for name, value in credentials.auth.items():
            if not value or not value.isprintable():
                raise ValidationError(f"auth.{name}: The value is empty, or holds a control character.")


KINDS: dict[str, type[SourceConfig]] = {
    "python": PythonConfig,
    "mcp": McpConfig,
    "stdio": StdioConfig,
    "openapi": OpenApiConfig,
}


@dataclass(frozen=True)
class SourceSpec:
    """All that a connection depends on: while this stays equal, the connection is kept."""

    tenant_id: int
    name: str
    config: SourceConfig = field(repr=False)
    credentials: Credentials = field(repr=False)
    egress_allow: tuple[str, ...]

    @property
    def oauth(self) -> OAuthConfig | None:
        return getattr(self.config, "oauth", None)

    @property
    def is_personal(self) -> bool:
        """Whether each person reaches it through an account of their own."""
        return self.oauth is not None and self.oauth.account == "member"

    @cached_property
    def url_secrets(self) -> dict[str, str]:
        """Whatever way they got there: one variable can be a whole address."""
        in_path = self.config.path_secrets(self.credentials)
        return {
            f"{name}_key_{index}": secret
            for name in self.config.url_fields
            for index, secret in enumerate(secrets_in(getattr(self.config, name) or "", in_path))
            if len(secret) >= MIN_SECRET_CHARS
        }

    def named_values(self) -> dict[str, str]:
        """For a CredentialFilter."""
        return self.credentials.named_values() | self.url_secrets

    @cached_property
    def binding(self) -> str:
        """An account's tokens are used only while this stays equal."""
        return self.binding_under(None)

    def binding_under(self, secret_key: str | None) -> str:
        if (oauth := self.oauth) is None:
            return ""
        # People stay connected through a new secret or new scopes. The client can just ask for another token.
        grant = (self.credentials.client_secret, oauth.scopes) if oauth.account == "client" else None
        # A sync signs in as one admin, so another must not choose what it fetches.
        listing = self.config.listing_url if self.is_personal else None
        addresses = (self.config.origin, self.config.protected_url, listing)
        parts = (addresses, oauth.account, oauth.client_id, oauth.issuer, grant)
        return salted_hmac("codemode.oauth", msgspec.json.encode(parts), secret_key, algorithm="sha256").hexdigest()


def _with_provider(oauth: OAuthConfig | None) -> str:
    """The addresses that receive tokens and the client secret. Paths count: customers can share a provider's host."""
    return "".join(f" {url}" for url in (oauth.provider, oauth.revocation_url) if url) if oauth else ""


def _check_oauth(oauth: OAuthConfig | None, name: str, url: str, credentials: Credentials) -> None:
    if oauth:
        check_oauth_url(name, url)
        oauth.check(credentials.client_secret, credentials.headers)
    elif credentials.client_secret:
        raise ValidationError("client_secret: It has no effect without oauth.")


def check_headers(headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name) or name.lower() in HEADERS_OF_THE_TRANSPORT:
            raise ValidationError(f"headers: {name!r} cannot be set as a header.")
        if not value.isprintable():
            raise ValidationError(f"headers.{name}: The value holds a line break or another control character.")
