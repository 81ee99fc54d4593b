import hashlib
import secrets
from datetime import timedelta

from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from tenants.callers import Caller
from tenants.models.access import Grant

LAST_USE_PRECISION = timedelta(minutes=1)


class Secret(models.Model):
    """Something that is shown once and stored hashed."""

    PREFIX_CHARS = 11

    name = models.CharField(
        max_length=100, blank=True, validators=[RegexValidator(r"[\x00-\x1f\x7f]", "Use one line.", inverse_match=True)]
    )
    prefix = models.CharField(max_length=PREFIX_CHARS, editable=False, help_text="The secret's first characters.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name or self.prefix

    @staticmethod
    def digest_of(secret: str) -> str:
        """A secret is 192 random bits, so a fast hash gives away nothing."""
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    def new_secret(self) -> str:
        secret = f"cm_{secrets.token_hex(24)}"
        self.prefix, self.digest = secret[: self.PREFIX_CHARS], self.digest_of(secret)
        return secret

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    def end(self) -> None:
        self.revoked_at = self.revoked_at or timezone.now()

    def note_use(self) -> None:
        now = timezone.now()
        if self.last_used_at is None or now - self.last_used_at > LAST_USE_PRECISION:
            type(self)._base_manager.filter(pk=self.pk).update(last_used_at=now)  # not a change for servers to reload


class SecretGrant(Secret, Grant):
    class Meta:
        abstract = True

    def end(self) -> None:
        super().end()
        self.policy_id = None


class Key(SecretGrant):
    LOGGED = ("name", "prefix", "role", "policy", "expires_at", "revoked_at")

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["tenant"], name="key_tenant")]

    def caller(self) -> Caller:
        assert self.policy, "a revoked key has no caller"
        expires_at = self.expires_at.timestamp() if self.expires_at else None
        identity = (self.tenant_id, self.tenant.slug, f"key:{self.pk}", str(self))
        return Caller(*identity, self.role, self.policy.name, expires_at=expires_at)


class OperatorKey(Secret):
    """Opens the REST API of every tenant, and no MCP endpoint."""

    LOGGED = ("name", "prefix", "expires_at", "revoked_at")

    class Meta:
        ordering = ["id"]


class Invitation(SecretGrant):
    """A link that makes whoever first follows it a member. Using it revokes it."""

    LOGGED = ("name", "role", "policy", "expires_at", "revoked_at")

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["tenant"], name="invitation_tenant")]
