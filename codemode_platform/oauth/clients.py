"""Turns a client's metadata, registered or fetched, into one of the toolkit's applications.

The toolkit's own reading refuses a client for listing a grant type or a method that it will never use here.
"""

import ipaddress
import secrets
from datetime import timedelta
from typing import Annotated, Any

import msgspec
from django.db import transaction
from django.utils import timezone
from oauth2_provider.models import Application

from codemode_platform.oauth.models import Registration
from codemode_platform.oauth.redirects import redirect_problem
from tenants.models import ClientGrant, Key

GRANT_TYPES = ["authorization_code", "refresh_token"]
AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]
MAX_METADATA_BYTES = 16 * 2**10
REGISTRATIONS_PER_HOUR = 60  # a hosted client registers for all of its users from a few addresses


class ClientRefused(Exception):
    def __init__(self, description: str, error: str = "invalid_client_metadata", status: int = 400) -> None:
        super().__init__(description)
        self.error, self.status = error, status


class Metadata(msgspec.Struct):
    redirect_uris: Annotated[list[str], msgspec.Meta(min_length=1, max_length=20)]
    client_id: str | None = None
    client_name: str | None = None
    grant_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None

    def auth_method(self, offered: list[str], default: str) -> str:
        """The client's first choice among those offered."""
        choices = [self.token_endpoint_auth_method, *(self.token_endpoint_auth_methods_supported or [])]
        for method in [choice for choice in choices if choice] or [default]:
            if method in offered:
                return method
        raise ClientRefused(f"token_endpoint_auth_method must be one of: {', '.join(offered)}.")

    def application_fields(self) -> dict[str, Any]:
        name = "".join(filter(str.isprintable, " ".join((self.client_name or "").split())))
        return {
            "name": name[: ClientGrant.MAX_NAME_CHARS] or "Unnamed client",
            "redirect_uris": " ".join(self.redirect_uris),
            "authorization_grant_type": Application.GRANT_AUTHORIZATION_CODE,
            "client_type": Application.CLIENT_PUBLIC,
            "client_secret": "",
            "hash_client_secret": False,  # a password hash would cost every token request a third of a second
        }


def read_metadata(body: bytes) -> Metadata:
    if len(body) > MAX_METADATA_BYTES:
        raise ClientRefused(f"The metadata is larger than {MAX_METADATA_BYTES} bytes.")
    try:
        metadata = msgspec.json.decode(body, type=Metadata)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ClientRefused(f"The metadata is not valid: {error}.") from None
    if metadata.grant_types is not None and "authorization_code" not in metadata.grant_types:
        raise ClientRefused("grant_types must include authorization_code.")
    for uri in metadata.redirect_uris:
        if problem := redirect_problem(uri):
            raise ClientRefused(f"The redirect URI {uri[:100]!a} {problem}.", "invalid_redirect_uri")
    return metadata


def register(body: bytes, address: str) -> dict[str, Any]:
    """The reply of RFC 7591."""
    metadata, network, now = read_metadata(body), _network(address), timezone.now()
    method = metadata.auth_method(AUTH_METHODS, default="client_secret_basic")
    application = Application(registration_source=Application.RegistrationSource.DCR, **metadata.application_fields())
    credentials: dict[str, Any] = {}
    if method != "none":
        secret = secrets.token_hex(24)
        application.client_type, application.client_secret = Application.CLIENT_CONFIDENTIAL, Key.digest_of(secret)
        credentials = {"client_secret": secret, "client_secret_expires_at": 0}
    recent = Registration.objects.filter(network=network, application__created__gt=now - timedelta(hours=1))
    if recent.count() >= REGISTRATIONS_PER_HOUR:  # outside the transaction, so that a flood takes no write lock
        description = f"This address has registered {REGISTRATIONS_PER_HOUR} clients within an hour. Retry later."
        raise ClientRefused(description, "temporarily_unavailable", 429)
    with transaction.atomic():
        application.save()
        Registration.objects.create(application=application, network=network, kept_until=now + Registration.UNUSED_LIFE)
    return {
        "client_id": application.client_id,
        "client_id_issued_at": int(now.timestamp()),
        "client_name": application.name,
        "redirect_uris": metadata.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
        **credentials,
    }


def _network(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address[:64]
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
