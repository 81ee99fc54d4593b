"""Builds a call's request. An argument fills the place that its route gives it, and can reach no other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from yarl import URL

from tenants.sources.base import CallError
from tenants.sources.credentials import Credentials
from tenants.sources.openapi.arguments import PLACEHOLDER
from tenants.sources.openapi.bodies import encode_body
from tenants.sources.openapi.route import Field, Location, Route
from tenants.sources.openapi.security import chosen, cookie_names, credential
from tenants.sources.openapi.styles import OVERRIDES, escaped, escaped_but_reserved, pairs, segment, stem

MAX_DECODINGS = 4  # a proxy and the server behind it may each decode a path

Given = dict[str, tuple[Field, Any]]  # by argument


@dataclass(frozen=True)
class Request:
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None


def build_request(route: Route, base_url: str, credentials: Credentials, arguments: Mapping[str, Any]) -> Request:
    _refuse_unknown(route, arguments)
    secrets: dict[Location, dict[str, str]] = {"header": {}, "query": {}, "cookie": {}, "body": {}}
    for slot in (*chosen(route.security, credentials.auth), *route.filled):
        if slot.key in credentials.auth:
            secrets[slot.location].setdefault(slot.name, credential(slot, credentials.auth[slot.key]))
    base = URL(base_url)
    path, _, own_query = route.path.partition("?")
    in_path = _given(route, arguments, "path")
    address = str(base.origin()) + base.raw_path.rstrip("/") + _path(path, in_path)
    fixed = [base.raw_query_string, _fill(own_query, in_path, "=&")]
    fixed += (f"{escaped(name)}={escaped(value)}" for name, value in secrets["query"].items())
    taken = [name for name, _ in parse_qsl("&".join(fixed), keep_blank_values=True)]
    query = "&".join(filter(None, [*fixed, *_pairs(route, arguments, "query", taken)]))
    media_type, body = (route.body and encode_body(route.body, arguments, secrets["body"])) or ("", None)

    # Later ones win, so credentials come last.
    headers = _merged(_headers(route, arguments), {"Accept": route.accept}, secrets["header"], credentials.headers)
    cookies = [value for name, value in headers.items() if name.lower() == "cookie"]
    cookies += (f"{name}={value}" for name, value in secrets["cookie"].items())
    cookies += _pairs(route, arguments, "cookie", cookie_names(";".join(cookies)))
    headers = _merged(headers, {"Cookie": "; ".join(cookies), "Content-Type": media_type})
    # Marked as encoded, or yarl would undo escapes that keep a value in its place.
    return Request(route.method, URL(f"{address}?{query}" if query else address, encoded=True), headers, body)


def climbs(path: str) -> bool:
    """Whether any server could find `.` or `..` among the path's segments."""
    for _ in range(MAX_DECODINGS):
        path = unquote(path)
    segments = (re.split(r"[;?#\0]", part)[0].strip() for part in re.split(r"[/\\]", path))
    return path != unquote(path) or any(part in (".", "..") for part in segments)


def _refuse_unknown(route: Route, arguments: Mapping[str, Any]) -> None:
    """The schema says the same, but is passed over if it cannot be compiled."""
    known = {*route.parameters, *((route.body.argument, *route.body.fields) if route.body else ())}
    if unknown := [name for name in arguments if name not in known]:
        raise CallError("invalid_arguments", f"The tool takes no {', '.join(unknown)}.")


def _given(route: Route, arguments: Mapping[str, Any], location: Location) -> Given:
    return {
        name: (field, arguments.get(name))
        for name, field in route.parameters.items()
        if field.location == location and (location == "path" or arguments.get(name) is not None)
    }


def _path(template: str, given: Given) -> str:
    for name, (field, value) in given.items():
        if value in (None, [], {}) or not unquote(segment(field, value, escaped)).strip("/\\ ") or value == "":
            raise CallError("invalid_arguments", f"{name}: A part of the path cannot be empty.")
    path = _fill(template, given, "/:@!$&'()*+,;=")
    if climbs(path):
        raise CallError("invalid_arguments", f"{', '.join(given)}: A part of the path cannot be . or .., in any form.")
    return path


def _fill(template: str, given: Given, safe: str) -> str:
    values = {field.name: segment(field, value, escaped) for field, value in given.values()}
    parts = PLACEHOLDER.split(template)
    return "".join(values[part] if index % 2 else quote(part, safe=safe + "%") for index, part in enumerate(parts))


def _pairs(route: Route, arguments: Mapping[str, Any], location: Location, taken: list[str]) -> list[str]:
    """The keys of an exploded object become names, so they could pose as a credential or as another parameter."""
    declared = {field.name for field in route.parameters.values() if field.location == location}
    reserved = {stem(name) for name in (*taken, *(OVERRIDES - declared))}
    written = []
    for argument, (field, value) in _given(route, arguments, location).items():
        for name, text in pairs(field, value, escaped_but_reserved if field.allow_reserved else escaped):
            if stem(name) in reserved or (name != field.name and name in declared):
                raise CallError("invalid_arguments", f"{argument}: It cannot set {name}.")
            written.append(f"{escaped(name)}={text}")
    return written


def _headers(route: Route, arguments: Mapping[str, Any]) -> dict[str, str]:
    headers = {}
    for argument, (field, value) in _given(route, arguments, "header").items():
        headers[field.name] = segment(field, value, str)
        if not headers[field.name].replace("\t", " ").isprintable():
            raise CallError("invalid_arguments", f"{argument}: A header cannot hold a control character.")
    return headers


def _merged(first: Mapping[str, str], *overrides: Mapping[str, str]) -> dict[str, str]:
    headers = {name.lower(): (name, value) for name, value in first.items()}
    headers |= {name.lower(): (name, value) for layer in overrides for name, value in layer.items() if value}
    return dict(headers.values())
