import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote_plus

from asgiref.sync import async_to_sync
from django.core.exceptions import ValidationError
from django.db import transaction

from tenants.callers import Caller, Power
from tenants.effects import Effect
from tenants.encryption import DecryptionError
from tenants.models import Change, Guardrails, Source, Tenant, Tool
from tenants.redaction import is_secret_name
from tenants.resync import sync_source
from tenants.services import changes
from tenants.services.fields import at, fill, only, refuse_unknown, refuse_unstorable
from tenants.sources.base import MAX_DOCUMENT_BYTES, CallError, Listing
from tenants.sources.config import KINDS, variables_in
from tenants.sources.oauth.accounts import settle_accounts
from tenants.sync import ToolChanges, fetch_tools_once, next_sync, store_failure, store_tools
from tenants.validation import suggestion

CONNECTION = ("kind", "config", "encrypted_credentials")
_QUERY_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=([^&#]+)")
_SECRET_PARAMETERS = ("key", "auth", "sig", "signature")  # in a URL, though not as the fields of a payload
_HOST_PROBLEM = "It runs on the host, so only the operator can see why it fails."


def is_open_to(caller: Caller, source: Source) -> bool:
    """Whether the caller may see how it connects."""
    return not source.touches_host or caller.can(Power.OPERATE)


def problem_for(caller: Caller, source: Source, problem: str) -> str:
    """A failure can quote a command and its output."""
    return problem if not problem or is_open_to(caller, source) else _HOST_PROBLEM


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
        _require_say_over_effects(caller)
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


def _require_say_over_effects(caller: Caller) -> None:
    if Guardrails.current().rest_on_effects:
        caller.require(Power.OPERATE, "set effects while the guardrails rest on them")


def _added_to(stored: Any, value: Any) -> Any:
    """A URL without the parameters that it had already, so that an admin can edit it around a stored secret."""
    if not isinstance(stored, str) or not isinstance(value, str):
        return value
    known = _QUERY_PARAMETER.findall(stored)
    return _QUERY_PARAMETER.sub(lambda found: "" if found.groups() in known else found[0], value)


def environment_for(caller: Caller, values: Mapping[str, Any]) -> dict[str, str]:
    if caller.via != "command":
        return {}  # a server's own environment holds its secret key
    # Whitespace around a value comes from the file that it was read from, and would break a header.
    return {name: value for name in variables_in(values) if (value := os.environ.get(name, "").strip())}


def _without_secrets(field: str, value: Any, variables: dict[str, str]) -> Any:
    """Moves the secrets in a URL's query to `variables`, which are stored encrypted."""

    def move(parameter: re.Match[str]) -> str:
        name, secret = parameter.groups()
        if not (is_secret_name(name) or name.lower() in _SECRET_PARAMETERS) or variables_in(unquote_plus(secret)):
            return parameter[0]
        variable = f"{field}_{name}".upper().replace("-", "_")
        variables[variable] = secret
        return f"{name}=${{{variable}}}"

    is_url = isinstance(value, str) and value.lower().startswith("http")
    return _QUERY_PARAMETER.sub(move, value) if is_url else value


def try_source(
    caller: Caller, source: Source | None, values: Mapping[str, Any], upload: bytes | None = None
) -> Listing:
    """Connect as these values say and list the tools, saving nothing."""
    source, document = _prepare(caller, source, values, upload)
    if source.touches_host:
        caller.require(Power.OPERATE, "test a source that runs on the host")
    listing = _listing(source, document)
    if isinstance(listing, CallError):
        return Listing([], is_partial=True, warnings=["Its tools are listed once it is saved and connected."])
    return listing


def save_source(
    caller: Caller, source: Source | None, values: Mapping[str, Any], upload: bytes | None = None
) -> tuple[Source, ToolChanges | None]:
    """Change a source, or with None add one. A new or changed connection must answer, and its tools are synced.

    `upload` is an API document. The setting that would give its path, `spec`, then only names it.
    """
    source, document = _prepare(caller, source, values, upload)
    is_reconnected = upload is not None or changes.differences(source, CONNECTION)
    listing = _listing(source, document) if is_reconnected else None
    with transaction.atomic():
        if source.pk:
            _catch_up(source)
        store_settings(caller, source)
        store_document(caller, source, document)
        if isinstance(listing, CallError):
            store_failure(source, listing)
            return source, ToolChanges([], [], [], [listing.message])
        return source, store_tools(source, listing) if listing else None


def store_settings(caller: Caller, source: Source) -> Change | None:
    """Call this in a transaction."""
    change = changes.save(caller, source)
    settle_accounts(source)
    return change


def _catch_up(source: Source) -> None:
    """Connecting can take a minute, in which someone may have disabled or deleted the source."""
    row = Source.objects.filter(pk=source.pk)
    stored = row.select_for_update().first()
    if stored is None:
        raise ValidationError("The source was deleted meanwhile.")
    source.enabled = stored.enabled
    if source.sync_interval_minutes != stored.sync_interval_minutes:
        row.update(sync_due_at=next_sync(source))


def store_document(caller: Caller, source: Source, document: bytes | None) -> Change | None:
    before = source.document()
    if document == before:
        return None
    source.store_document(document)
    sizes = [f"{len(text):,} bytes" if text else None for text in (before, document)]
    return changes.log(caller, Change.Action.CHANGED, source, {"document": sizes})


def _prepare(
    caller: Caller, source: Source | None, values: Mapping[str, Any], upload: bytes | None
) -> tuple[Source, bytes | None]:
    caller.require(Power.ADMINISTER, "change sources")
    source = source or Source(tenant=Tenant.objects.get(pk=caller.tenant_id))
    draft_source(caller, source, values)
    if source.pk is None and Source.objects.filter(name=source.name).exists():
        raise ValidationError("name: There is already a source of that name.")
    try:
        config = source.spec().config
    except DecryptionError as error:
        raise ValidationError(f"The source cannot be used: {error}. Give them again.") from None
    if config.document_path is None:
        if upload is not None:
            raise ValidationError("spec: Only an OpenAPI source takes an upload, and then in place of a URL.")
        return source, None
    # No path is ever read here: only `apply` does that, on the operator's own machine.
    document = source.document() if upload is None else upload
    if not document:
        raise ValidationError("spec: Upload the document, or give its URL.")
    if len(document) > MAX_DOCUMENT_BYTES:
        raise ValidationError(f"spec: The document is over {MAX_DOCUMENT_BYTES >> 20} MiB.")
    return source, document


def _listing(source: Source, document: bytes | None) -> Listing | CallError:
    """The one failure that is returned is that nobody has connected it, which they cannot before it is saved."""
    answer = async_to_sync(fetch_tools_once)(source.spec(), document)
    if isinstance(answer, CallError) and answer.code != "authorization_required":
        raise ValidationError(answer.message)
    return answer


def sync_now(caller: Caller, source: Source) -> ToolChanges:
    """After a failure it keeps the tools that it had."""
    caller.require(Power.ADMINISTER, "sync sources")
    outcome = async_to_sync(sync_source)(caller.tenant_id, source.name)
    if isinstance(outcome, CallError):
        raise ValidationError(problem_for(caller, source, outcome.message))
    return outcome


def enable_source(caller: Caller, source: Source, enabled: bool) -> None:
    caller.require(Power.ADMINISTER, "change sources")
    source.enabled = enabled
    changes.save(caller, source)


def delete_source(caller: Caller, source: Source) -> Change:
    caller.require(Power.OPERATE if source.touches_host else Power.ADMINISTER, "delete this source")
    return changes.delete(caller, source)


def change_tool(caller: Caller, tool: Tool, values: Mapping[str, Any]) -> None:
    """Set `enabled`, or `effect_override` ("" for none). Syncs and `apply` leave both alone."""
    caller.require(Power.ADMINISTER, "change tools")
    before = tool.effect_override
    fill(tool, values, Tool.LOGGED)
    if tool.effect_override not in (before, Effect.DESTRUCTIVE):
        _require_say_over_effects(caller)
    changes.save(caller, tool)


def accept_effect(caller: Caller, tool: Tool, claimed: str) -> None:
    """Let a tool have the milder effect that its source now claims. `claimed` is the claim that the admin saw."""
    caller.require(Power.ADMINISTER, "change tools")
    _require_say_over_effects(caller)
    with transaction.atomic():
        before = tool.declared_effect
        if not Tool.objects.filter(pk=tool.pk, claimed_effect=claimed).update(
            declared_effect=claimed, claimed_effect=None
        ):
            raise ValidationError("Its source does not claim that effect now. Look again.")
        Tenant.announce_change(tool.tenant_id, catalog=True)
        changes.log(caller, Change.Action.CHANGED, tool, {"declared_effect": [before, claimed]})
