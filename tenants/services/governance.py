import re
from collections.abc import Mapping
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

from tenants.callers import Caller, Power
from tenants.encryption import DecryptionError, encrypt
from tenants.models import ApprovalSettings, Change, Guardrails
from tenants.services import changes
from tenants.services.fields import at, fill, only, refuse_unknown, refuse_unstorable
from tenants.services.source_drafts import environment_for
from tenants.sources.addresses import check_url, origin_of
from tenants.sources.credentials import expand, variables_in
from tenants.validation import shaped

MIN_WEBHOOK_SECRET_CHARS = 16
_STANDARD_SECRET = r"whsec_([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}([A-Za-z0-9+/]{2}|[A-Za-z0-9+/]=|==)"


class _Webhook(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    secret: str = ""


def save_guardrails(caller: Caller, values: Mapping[str, Any]) -> Change | None:
    caller.require(Power.OPERATE, "change the guardrails")
    guardrails = Guardrails.current()
    fill(guardrails, values, Guardrails.SETTINGS)
    return changes.save(caller, guardrails)


def draft_approval_settings(caller: Caller, settings: ApprovalSettings, values: Mapping[str, Any]) -> ApprovalSettings:
    """`webhook` is {url, secret}, and an empty `url` removes it. Like any credential, it stays if it is left out."""
    refuse_unknown(values, ("expire_after_minutes", "webhook"))
    refuse_unstorable(values)
    fill(settings, only(values, ["expire_after_minutes"]), ["expire_after_minutes"])
    if values.get("webhook") is not None:
        with at("webhook"):
            _set_webhook(settings, shaped(expand(values["webhook"], environment_for(caller, values)), _Webhook))
    return settings


def save_approval_settings(caller: Caller, values: Mapping[str, Any]) -> ApprovalSettings:
    caller.require(Power.ADMINISTER, "change how approvals work")
    settings = draft_approval_settings(caller, ApprovalSettings.of(caller.tenant_id), values)
    changes.save(caller, settings)
    return settings


def _set_webhook(settings: ApprovalSettings, webhook: _Webhook) -> None:
    if not webhook.url:
        settings.encrypted_webhook = settings.webhook_origin = ""
        return
    for variable in variables_in(webhook):
        raise ValidationError(f"The environment variable {variable} is not set.")
    check_url("url", webhook.url)
    if len(webhook.secret) < MIN_WEBHOOK_SECRET_CHARS:
        raise ValidationError(f"secret: Give one of at least {MIN_WEBHOOK_SECRET_CHARS} characters.")
    if webhook.secret.startswith("whsec_") and not re.fullmatch(_STANDARD_SECRET, webhook.secret):
        raise ValidationError("secret: What follows whsec_ must be base64.")
    try:
        is_unchanged = settings.webhook() == msgspec.to_builtins(webhook)
    except DecryptionError:
        is_unchanged = False
    if not is_unchanged:  # encrypting again would look like a change
        settings.encrypted_webhook, settings.webhook_origin = encrypt(webhook), origin_of(webhook.url)[:300]
