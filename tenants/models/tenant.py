import uuid
from typing import Any, ClassVar, Self

from django.conf import settings
from django.core.validators import RegexValidator
from django.db import models
from django_scopes import ScopeError

from tenants.scoping import TenantManager, tenant_in_scope
from tenants.validation import between, validate_egress_allow


class Tenant(models.Model):
    LIMITS = ("worker_pool_size", "max_concurrent_executions", "egress_allow", "retention_days")
    LOGGED = (*LIMITS, "suspended")

    slug = models.CharField(
        "name",
        max_length=50,
        unique=True,
        validators=[RegexValidator(r"\A[a-z0-9][a-z0-9_-]*\Z", "Use lower-case letters, digits, - and _.")],
        help_text="Part of the tenant's address: /t/NAME/mcp.",
    )
    worker_pool_size = models.PositiveIntegerField(
        default=4, validators=between(0, 1000), help_text="Idle workers kept warm."
    )
    max_concurrent_executions = models.PositiveIntegerField(
        default=64, validators=between(1, 10_000), help_text="Past this, scripts queue briefly and then get “busy”."
    )
    egress_allow = models.JSONField(
        "allowed private addresses",
        default=list,
        blank=True,
        validators=[validate_egress_allow],
        help_text="Private networks and hosts that this tenant's sources may reach.",
    )
    retention_days = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=between(1, 10_000),
        help_text="How long history is kept. Empty means for ever.",
    )
    suspended = models.BooleanField(default=False, help_text="Nothing runs. Its history can still be read.")
    created_at = models.DateTimeField(auto_now_add=True)
    # Running servers poll these. They are random, so that saving a stale instance cannot bring an old one back.
    revision = models.UUIDField(default=uuid.uuid4, editable=False)
    catalog_revision = models.UUIDField(default=uuid.uuid4, editable=False)

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.slug

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.revision = self.catalog_revision = uuid.uuid4()
        super().save(*args, **kwargs)

    @property
    def endpoint(self) -> str:
        return f"{settings.CODEMODE_PUBLIC_URL}/t/{self.slug}/mcp"

    @classmethod
    def announce_change(cls, tenant_id: int, *, catalog: bool) -> None:
        """Make every running server reload this tenant. Bulk writes, which send no signals, must call this."""
        revision = uuid.uuid4()
        cls.objects.filter(pk=tenant_id).update(
            revision=revision, **({"catalog_revision": revision} if catalog else {})
        )


class TenantOwned(models.Model):
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, db_index=False)

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        if tenant_in_scope() not in (None, self.tenant_id):
            raise ScopeError(f"A {self._meta.verbose_name} was saved in another tenant's scope.")
        super().save(*args, **kwargs)
