import msgspec
from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models

from tenants.callers import Caller, Role
from tenants.models.governance import Guardrails
from tenants.models.tenant import TenantOwned
from tenants.rules import PolicySpec
from tenants.validation import between, validate_names, validate_rules


class Policy(TenantOwned):
    DEFAULT_NAME = "default"
    SETTINGS = (
        "engine",
        "memory_limit_mb",
        "timeout_ms",
        "max_tool_calls",
        "allow_destructive",
        "always_visible",
        "search_description",
        "executions_per_minute",
        "rules",
    )
    LOGGED = SETTINGS

    name = models.CharField(
        max_length=50, validators=[RegexValidator(r"\A[A-Za-z0-9][\w.-]*\Z", "Use letters, digits, ., - and _.")]
    )
    engine = models.CharField(max_length=10, choices=[("native", "native"), ("wasm", "wasm")], default="native")
    memory_limit_mb = models.PositiveIntegerField("memory limit (MB)", default=128, validators=between(4, 2048))
    timeout_ms = models.PositiveIntegerField(
        "timeout (ms)", default=15_000, validators=between(10, 900_000), help_text="Waits on tools count too."
    )
    max_tool_calls = models.PositiveIntegerField(default=50, validators=between(0, 10_000), help_text="In one script.")
    allow_destructive = models.BooleanField(default=False, help_text="Let scripts call tools that delete or overwrite.")
    always_visible = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_names],
        help_text="Tools listed beside search, get_schema and execute, which clients can call directly.",
    )
    search_description = models.TextField(
        max_length=10_000, blank=True, default="", help_text="Replaces the description of the search tool."
    )
    executions_per_minute = models.PositiveIntegerField(
        null=True, blank=True, validators=between(1, 1_000_000), help_text="For each caller. Empty means no limit."
    )
    rules = models.JSONField(
        default=list, blank=True, validators=[validate_rules], help_text="The first match wins. No match allows."
    )

    class Meta:
        verbose_name_plural = "policies"
        ordering = ["tenant", "name"]
        constraints = [models.UniqueConstraint(fields=["tenant", "name"], name="policy_name")]

    def __str__(self) -> str:
        return self.name

    def spec(self, guardrails: Guardrails | None = None) -> PolicySpec:
        settings = {name: getattr(self, name) for name in ("name", *self.SETTINGS)}
        return msgspec.convert((guardrails or Guardrails.current()).bound(settings), PolicySpec)


class Grant(TenantOwned):
    """Access to a tenant, in a role and under a policy."""

    role = models.CharField(max_length=10, choices=Role.choices, default=Role.AGENT)
    # A revoked key lets go of its policy, which can then be deleted.
    policy = models.ForeignKey(Policy, on_delete=models.RESTRICT, null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True


class Member(Grant):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)

    LOGGED = ("role", "policy")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="member_user")]

    def __str__(self) -> str:
        return self.user.get_username()

    def caller(self) -> Caller:
        assert self.policy
        return Caller(self.tenant_id, self.tenant.slug, f"user:{self.user_id}", str(self), self.role, self.policy.name)
