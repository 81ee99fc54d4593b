from django.db import models

from tenants.models.tenant import Tenant, TenantOwned


class Change(TenantOwned):
    """Who changed what in the configuration. It holds no secret, and outlives its tenant."""

    class Action(models.TextChoices):
        CREATED = "created"
        CHANGED = "changed"
        DELETED = "deleted"

    # The id is 0 for what belongs to no tenant, such as an operator's key.
    tenant = models.ForeignKey(Tenant, on_delete=models.DO_NOTHING, db_index=False, db_constraint=False)
    tenant_name = models.CharField(max_length=50, blank=True)
    at = models.DateTimeField(auto_now_add=True)
    actor = models.CharField(max_length=64)
    actor_name = models.CharField(max_length=150)
    via = models.CharField(max_length=10)
    action = models.CharField(max_length=10, choices=Action.choices)
    kind = models.CharField(max_length=30, help_text="Such as policy or key.")
    name = models.CharField(max_length=200)
    fields = models.JSONField(default=dict, help_text="Each field's values: [before, after].")

    class Meta:
        indexes = [models.Index(fields=["tenant", "id"], name="change_tenant")]

    def __str__(self) -> str:
        return f"{self.actor_name} {self.action} {self.kind} {self.name}"
