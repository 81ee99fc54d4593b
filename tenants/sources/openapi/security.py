"""Where a source's credentials go in a request, and which parameters they stand in for."""

import re
from base64 import b64encode
from collections.abc import Mapping

from tenants.sources.config import HEADER_NAME, HEADERS_OF_THE_TRANSPORT
from tenants.sources.credentials import Credentials
from tenants.sources.openapi.document import Document, Node, mapping, sequence
from tenants.sources.openapi.route import Field, Slot

# Whatever a document declares, no argument sets these.
_RESERVED_HEADERS = {
    *HEADERS_OF_THE_TRANSPORT,
    *("accept", "accept-encoding", "content-type", "authorization", "proxy-authorization", "cookie"),
    *("expect", "te", "upgrade", "x-http-method-override", "x-http-method", "x-method-override"),
    *("forwarded", "x-forwarded-host", "x-original-url", "x-rewrite-url"),
}
_TOKEN_NAME = re.compile(r"(?i)(?:access_?|o?auth_?)?token")
_ABOUT_AUTHENTICATION = re.compile(r"(?i)authenticat|authori[sz]|oauth")


class Security:
    def __init__(self, document: Document, credentials: Credentials) -> None:
        self._credentials = credentials
        self._default = document.root.get("security")
        components = mapping(document.root.get("components"))
        schemes = mapping(components.get("securitySchemes") or document.root.get("securityDefinitions"))
        slots = (_slot(key, document.resolve_or_empty(scheme)) for key, scheme in schemes.items())
        self.schemes = {slot.key: slot for slot in slots if slot}
        given = [slot for key, slot in self.schemes.items() if key in credentials.auth]
        self._supplied = {(slot.location, slot.name.lower()) for slot in given}
        for name, value in credentials.headers.items():
            self._supplied.add(("header", name.lower()))
            if name.lower() == "cookie":
                self._supplied |= {("cookie", cookie.lower()) for cookie in cookie_names(value)}

    def alternatives(self, operation: Node) -> list[list[Slot]]:
        required = operation.get("security", self._default)
        if required is None:  # many documents define a scheme, and never say where it applies
            return [list(self.schemes.values())] if self.schemes else []
        return [[self.schemes[key] for key in mapping(keys) if key in self.schemes] for keys in sequence(required)]

    def slot_of(self, field: Field) -> Slot | None:
        """Some documents describe a credential as an ordinary parameter, which `auth` can then name."""
        if field.location != "path" and field.name in self._credentials.auth and field.name not in self.schemes:
            return Slot(field.name, field.location, field.name)
        return None

    def withholds(self, field: Field, description: str) -> bool:
        """Whether no argument may set this parameter."""
        name = field.name.lower()
        if field.location == "header" and name in _RESERVED_HEADERS:
            return True
        is_token = (
            field.location != "path" and _TOKEN_NAME.fullmatch(name) and _ABOUT_AUTHENTICATION.search(description)
        )
        if is_token and ("header", "authorization") in self._supplied:
            return True  # it would take the place of the source's own
        return (field.location, name) in self._supplied


def chosen(alternatives: list[list[Slot]], auth: Mapping[str, str]) -> list[Slot]:
    """The first alternative that `auth` meets in full, or else in part: `headers` may hold the rest."""
    met = [slots for slots in alternatives if any(slot.key in auth for slot in slots)]
    best = min(met, key=lambda slots: not all(slot.key in auth for slot in slots), default=[])
    return [slot for slot in best if slot.key in auth]


def credential(slot: Slot, value: str) -> str:
    if not slot.prefix or value.lower().startswith(f"{slot.prefix.lower()} "):
        return value
    return f"{slot.prefix} {b64encode(value.encode()).decode() if slot.prefix == 'Basic' else value}"


def cookie_names(header: str) -> list[str]:
    return [cookie.partition("=")[0].strip() for cookie in header.split(";") if cookie]


def _slot(key: str, scheme: Node) -> Slot | None:
    kind, name, location = scheme.get("type"), str(scheme.get("name")), scheme.get("in")
    if kind == "apiKey" and location in ("query", "header", "cookie"):
        is_sendable = HEADER_NAME.fullmatch(name) and name.lower() not in HEADERS_OF_THE_TRANSPORT
        return Slot(key, location, name) if is_sendable or location == "query" else None
    if kind in ("oauth2", "openIdConnect"):
        return Slot(key, "header", "Authorization", "Bearer")
    prefix = "basic" if kind == "basic" else str(scheme.get("scheme", "bearer"))
    if kind in ("basic", "http") and HEADER_NAME.fullmatch(prefix):
        return Slot(key, "header", "Authorization", prefix.capitalize())
    return None
