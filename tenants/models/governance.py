import uuid
from typing import Any, Self

import msgspec
from django.db import models

from tenants.encryption import decrypt
from tenants.models.sources import Source
from tenants.models.tenant import Tenant, TenantOwned
from tenants.rules import Rule
from tenants.validation import between, validate_rules


def _ceiling(label: str, least: int, most: int) -> models.PositiveIntegerField[Any, int | None]:
    return models.PositiveIntegerField(label, null=True, blank=True, validators=between(least, most))


class Guardrails(models.Model):
    """The operator's ceilings and rules, which bind every policy of every tenant. There is at most one row."""

    CEILINGS = ("memory_limit_mb", "timeout_ms", "max_tool_calls", "executions_per_minute")
    SETTINGS = LOGGED = (*CEILINGS, "allow_destructive", "require_wasm", "rules")

    is_the_one = models.BooleanField(default=True, unique=True, editable=False)
    memory_limit_mb = _ceiling("memory limit (MB)", 4, 2048)
    timeout_ms = _ceiling("timeout (ms)", 10, 900_000)
    max_tool_calls = _ceiling("tool calls in one script", 0, 10_000)
    executions_per_minute = _ceiling("executions a minute, for each caller", 1, 1_000_000)
    allow_destructive = models.BooleanField(
        default=True, help_text="If not, no policy lets a destructive tool run without an approval."
    )
    require_wasm = models.BooleanField(default=False, help_text="Run every script on the wasm engine.")
    rules = models.JSONField(default=list, blank=True, validators=[validate_rules])

    class Meta:
        verbose_name = verbose_name_plural = "guardrails"

    def __str__(self) -> str:
        return "for all tenants"

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        Tenant.objects.update(revision=uuid.uuid4())

    @classmethod
    def current(cls) -> Self:
        return cls.objects.first() or cls()

    @property
    def rest_on_effects(self) -> bool:
        conditions = (rule.condition for rule in msgspec.convert(self.rules, list[Rule]))
        return not self.allow_destructive or any("effect" in one.variables for one in conditions if one)

    def bound(self, settings: dict[str, Any]) -> dict[str, Any]:
        """A policy's settings as they apply."""
        bounded = settings | {"operator_rules": self.rules}
        for name in self.CEILINGS:
            limits = [limit for limit in (settings[name], getattr(self, name)) if limit is not None]
            bounded[name] = min(limits, default=None)
        bounded["allow_destructive"] = settings["allow_destructive"] and self.allow_destructive
        return bounded | ({"engine": "wasm"} if self.require_wasm else {})


class ApprovalSettings(TenantOwned):
    LOGGED = ("expire_after_minutes", "webhook_origin", "encrypted_webhook")

    expire_after_minutes = models.PositiveIntegerField(
        default=24 * 60, validators=between(1, 30 * 24 * 60), help_text="How long a request waits for a decision."
    )
    # A webhook's path is often a secret too.
    encrypted_webhook = models.TextField(blank=True, editable=False)
    webhook_origin = models.CharField(max_length=300, blank=True, editable=False)
    webhook_problem = models.TextField(blank=True, editable=False, help_text="Why the latest delivery failed.")

    class Meta:
        verbose_name = verbose_name_plural = "approval settings"
        constraints = [models.UniqueConstraint(fields=["tenant"], name="approval_settings_tenant")]

    def __str__(self) -> str:
        return f"of {self.tenant}"

    @classmethod
    def of(cls, tenant_id: int | None) -> Self:
        return cls.objects.filter(tenant=tenant_id).first() or cls(tenant_id=tenant_id)

    def webhook(self) -> dict[str, str] | None:
        """Its `url` and `secret`. Raises DecryptionError."""
        return decrypt(self.encrypted_webhook) if self.encrypted_webhook else None


class ToolChange(TenantOwned):
    """What a sync changed in one tool, or in one of the types that a source's tools share."""

    source = models.ForeignKey(Source, on_delete=models.CASCADE, related_name="tool_changes")
    name = models.CharField(max_length=200)
    at = models.DateTimeField(auto_now_add=True)
    diff = models.TextField(help_text="A unified diff. Empty for a tool that was removed.")
    last_effect = models.CharField(max_length=12, blank=True, help_text="What a removed tool was held to declare.")

    class Meta:
        indexes = [models.Index(fields=["tenant", "id"], name="tool_change_tenant")]

    def __str__(self) -> str:
        return self.name
