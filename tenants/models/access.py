import hashlib
import secrets
from datetime import datetime

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from tenants.callers import Caller, Role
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
        return f"{self.tenant} / {self.name}"

    def clean(self) -> None:
        # A form reads an emptied JSON box as None.
        self.always_visible, self.rules = self.always_visible or [], self.rules or []

    def spec(self) -> PolicySpec:
        return msgspec.convert({name: getattr(self, name) for name in ("name", *self.SETTINGS)}, PolicySpec)


class Grant(TenantOwned):
    """Access to a tenant, in a role and under a policy."""

    role = models.CharField(max_length=10, choices=Role.choices, default=Role.AGENT)
    # A revoked key lets go of its policy, which can then be deleted.
    policy = models.ForeignKey(Policy, on_delete=models.RESTRICT, null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True

    def clean(self) -> None:
        if self.policy and self.policy.tenant_id != self.tenant_id:
            raise ValidationError({"policy": "This policy belongs to another tenant."})


class Member(Grant):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="member_user")]

    def __str__(self) -> str:
        return f"{self.user} in {self.tenant}"


class Key(Grant):
    PREFIX_CHARS = 11

    name = models.CharField(
        max_length=100, blank=True, validators=[RegexValidator(r"[\x00-\x1f\x7f]", "Use one line.", inverse_match=True)]
    )
    prefix = models.CharField(max_length=PREFIX_CHARS, editable=False, help_text="The key's first characters.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["tenant"], name="key_tenant")]

    def __str__(self) -> str:
        return self.name or self.prefix

    @staticmethod
    def digest_of(secret: str) -> str:
        """A key is 192 random bits, so a fast hash gives away nothing."""
        return hashlib.sha256(secret.encode()).hexdigest()

    @classmethod
    def issue(
        cls, policy: Policy, *, name: str = "", role: str = Role.AGENT, expires_at: datetime | None = None
    ) -> str:
        """Store a new key, and return its secret, which cannot be had again."""
        secret = f"cm_{secrets.token_hex(24)}"
        key = cls(tenant=policy.tenant, policy=policy, name=name, role=role, expires_at=expires_at)
        key.prefix, key.digest = secret[: cls.PREFIX_CHARS], cls.digest_of(secret)
        key.full_clean()
        key.save()
        return secret

    def revoke(self) -> None:
        self.revoked_at, self.policy = self.revoked_at or timezone.now(), None
        self.save()

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    def caller(self) -> Caller:
        assert self.policy, "a revoked key has no caller"
        expires_at = self.expires_at.timestamp() if self.expires_at else None
        return Caller(
            self.tenant_id, self.tenant.slug, f"key:{self.pk}", str(self), self.role, self.policy.name, expires_at
        )
