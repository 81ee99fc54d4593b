"""Validates a source's settings and takes the secrets out of them. Nothing here saves or connects."""

import os
from collections.abc import Mapping
from copy import copy
from itertools import count
from typing import Any

from django.core.exceptions import ValidationError

from tenants.callers import Caller, Power
from tenants.models import Source
from tenants.services.fields import at, fill, only, refuse_unknown, refuse_unstorable
from tenants.services.tools import require_say_over_effects
from tenants.sources.config import KINDS
from tenants.sources.credentials import variables_in
from tenants.sources.url_secrets import PathSecrets, added_to, replace_secrets
from tenants.validation import suggestion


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
    if _client_id(config) != _client_id(kept):
        credentials.setdefault("client_secret", "")  # it was the other client's
    # What is secret in a path depends on the other credentials, and which of those stay is known only afterwards.
    trial = copy(source)
    _configure(trial, config, credentials, dict(variables), PathSecrets.NONE)
    spec = trial.spec()
    _configure(source, config, credentials, variables, spec.config.path_secrets(spec.credentials))
    return source


def _configure(
    source: Source, config: dict[str, Any], credentials: dict[str, Any], variables: dict[str, str], in_path: PathSecrets
) -> None:
    # With the source's name, so that one variable of `apply` never gives a source the secret of another.
    urls = {
        name: _without_secrets(url, f"{name}_{source.name}", variables, in_path)
        for name, url in only(config, KINDS[source.kind].url_fields).items()
    }
    source.configure(config | urls, credentials | {"variables": variables})


def _client_id(config: Mapping[str, Any]) -> Any:
    oauth = config.get("oauth")
    return oauth.get("client_id") if isinstance(oauth, dict) else None


def _added_to(stored: Any, value: Any) -> Any:
    """What is new in a setting, so that an admin can edit a URL around a stored secret."""
    return added_to(stored, value) if isinstance(stored, str) and isinstance(value, str) else value


def environment_for(caller: Caller, values: Mapping[str, Any]) -> dict[str, str]:
    if caller.via != "command":
        return {}  # a server's own environment holds its secret key
    # Whitespace around a value comes from the file that it was read from, and would break a header.
    return {name: value for name in variables_in(values) if (value := os.environ.get(name, "").strip())}


def _without_secrets(url: Any, prefix: str, variables: dict[str, str], in_path: PathSecrets) -> Any:
    """Moves the secrets in a URL to `variables`, which are stored encrypted."""
    taken = set(variables_in(url))

    def move(name: str, secret: str) -> str:
        stem = f"{prefix}_{name}".upper().replace("-", "_")
        names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        variable = next(name for name in names if name not in taken)
        taken.add(variable)
        variables[variable] = secret
        return f"${{{variable}}}"

    return replace_secrets(url, move, in_path) if isinstance(url, str) else url
