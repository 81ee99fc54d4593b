"""What an admin makes of a synced tool."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction

from tenants.callers import Caller, Power
from tenants.effects import Effect
from tenants.models import Change, Guardrails, Tenant, Tool
from tenants.services import changes
from tenants.services.fields import fill


def change_tool(caller: Caller, tool: Tool, values: Mapping[str, Any]) -> None:
    """Set `enabled`, or `effect_override` ("" for none). Syncs and `apply` leave both alone."""
    caller.require(Power.ADMINISTER, "change tools")
    before = tool.effect_override
    fill(tool, values, Tool.LOGGED)
    if tool.effect_override not in (before, Effect.DESTRUCTIVE):
        require_say_over_effects(caller)
    changes.save(caller, tool)


def accept_effect(caller: Caller, tool: Tool, claimed: str) -> None:
    """Let a tool have the milder effect that its source now claims. `claimed` is the claim that the admin saw."""
    caller.require(Power.ADMINISTER, "change tools")
    require_say_over_effects(caller)
    with transaction.atomic():
        before = tool.declared_effect
        if not Tool.objects.filter(pk=tool.pk, claimed_effect=claimed).update(
            declared_effect=claimed, claimed_effect=None
        ):
            raise ValidationError("Its source does not claim that effect now. Look again.")
        Tenant.announce_change(tool.tenant_id, catalog=True)
        changes.log(caller, Change.Action.CHANGED, tool, {"declared_effect": [before, claimed]})


def require_say_over_effects(caller: Caller) -> None:
    if Guardrails.current().rest_on_effects:
        caller.require(Power.OPERATE, "set effects while the guardrails rest on them")
