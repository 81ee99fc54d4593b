"""Validates a source's settings and takes the secrets out of them. Nothing here saves or connects."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from django.core.exceptions import ValidationError

from tenants.callers import Caller, Power
from tenants.models import Source
from tenants.redaction import is_secret_name
from tenants.services.fields import at, fill, only, refuse_unknown, refuse_unstorable
from tenants.services.tools import require_say_over_effects
from tenants.sources.config import KINDS
from tenants.sources.credentials import variables_in
from tenants.validation import suggestion

_QUERY_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=([^&#]+)")
_SECRET_PARAMETERS = ("key", "auth", "sig", "signature")  # in a URL, though not as the fields of a payload


def draft_source(caller: Caller, source: Source, values: Mapping[str, Any]) -> Source:
    """Validates and sets, without saving. `values` is flat, as in a tenant file."""
    with at("kind"):
        kind = KINDS.get(kind_name := str(values.get("kind", source.kind)))
        if kind is None:
            raise ValidationError(f"Unknown or missing kind. {suggestion(kind_name, KINDS)}")
    refuse_unknown(values, (*Source.SETTINGS, *kind.__struct_fields__, *kind.credential_fields))
    if source.pk and values.get("name", source.name) != source.name:
        raise ValidationError("name: A source cannot be renamed, since rules and scripts name its tools.")
    kept = source.config if kind_name == source.kind else {}
    given = {name: value for name, value in only(values, kind.__struct_fields__).items() if value != kept.get(name)}
    credentials = {name: value for name, value in only(values, kind.credential_fields).items() if value is not None}
    refuse_unstorable(given | credentials)
    # Even an unchanged value counts, or being let through would confirm a guess at it.
    is_configured = bool(only(values, kind.__struct_fields__) or credentials or kind_name != source.kind)
    if is_configured and (kind.touches_host or source.touches_host):
        caller.require(Power.OPERATE, "configure a source that runs on the host")
    if variables_in({name: _added_to(kept.get(name), value) for name, value in given.items()} | credentials):
        caller.require(Power.OPERATE, "use ${VARIABLES}")
    effects = (source.effects, source.unannotated)
    fill(source, only(values, Source.SETTINGS), Source.SETTINGS)
    if effects != (source.effects, source.unannotated):
        require_say_over_effects(caller)
    config = {name: value for name, value in (kept | given).items() if value is not None}
    variables = environment_for(caller, config | credentials)
    config = {name: _without_secrets(name, value, variables) for name, value in config.items()}
    if _client_id(config) != _client_id(kept):
        credentials.setdefault("client_secret", "")  # it was the other client's
    source.configure(config, credentials | {"variables": variables})
    return source


def _client_id(config: Mapping[str, Any]) -> Any:
    oauth = config.get("oauth")
    return oauth.get("client_id") if isinstance(oauth, dict) else None


def _added_to(stored: Any, value: Any) -> Any:
    """A URL without the parameters that it had already, so that an admin can edit it around a stored secret."""
    if not isinstance(stored, str) or not isinstance(value, str):
        return value
    known = set(_QUERY_PARAMETER.findall(stored))
    return _QUERY_PARAMETER.sub(lambda found: "" if found.groups() in known else found[0], value)


def environment_for(caller: Caller, values: Mapping[str, Any]) -> dict[str, str]:
    if caller.via != "command":
        return {}  # a server's own environment holds its secret key
    # Whitespace around a value comes from the file that it was read from, and would break a header.
    return {name: value for name in variables_in(values) if (value := os.environ.get(name, "").strip())}


def _without_secrets(field: str, value: Any, variables: dict[str, str]) -> Any:
    """Moves the secrets in a URL's query to `variables`, which are stored encrypted."""
    taken = set(variables_in(value))

    def move(parameter: re.Match[str]) -> str:
        name, secret = parameter.groups()
        if not (is_secret_name(name) or name.lower() in _SECRET_PARAMETERS) or variables_in(unquote_plus(secret)):
            return parameter[0]
        variable = f"{field}_{name}".upper().replace("-", "_")
        while variable in taken:  # a parameter can be repeated, or spelt in two ways
            variable += f"_{parameter.start()}"
        taken.add(variable)
        variables[variable] = secret
        return f"{name}=${{{variable}}}"

    is_url = isinstance(value, str) and value.lower().startswith("http")
    return _QUERY_PARAMETER.sub(move, value) if is_url else value
