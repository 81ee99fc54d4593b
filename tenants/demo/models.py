from django.db import models

from tenants.models import TenantOwned


class Ticket(TenantOwned):
    title = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    priority = models.CharField(max_length=10)
    created_by = models.CharField(max_length=100)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["tenant"], name="ticket_tenant")]

    def __str__(self) -> str:
        return self.title
