from typing import Any

from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.callers import Power
from tenants.models import Tenant
from tenants.services.tenants import change_tenant, create_tenant, delete_tenant


class TenantSerializer(serializers.ModelSerializer[Tenant]):
    endpoint = serializers.CharField(read_only=True, help_text="Its MCP address.")
    egress_allow = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Private networks and hosts that its sources may reach.",
    )

    class Meta:
        model = Tenant
        fields = ["slug", "endpoint", *Tenant.LIMITS, "suspended", "created_at"]


class TenantsViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Tenant]):
    """The tenants. For operators."""

    model = Tenant
    power = Power.OPERATE
    serializer_class = TenantSerializer
    ordering = lookup_field = "slug"
    lookup_url_kwarg = "tenant"
    lookup_value_converter = "slug"

    def create(self, request: Request) -> Response:
        """Create a tenant, with a default policy."""
        return self.show(create_tenant(self.caller, self.body()), 201)

    def partial_update(self, request: Request, **address: Any) -> Response:
        """Change its limits or retention, or suspend it, which also cancels its running scripts."""
        change_tenant(self.caller, tenant := self.get_object(), self.body())
        return self.show(tenant)

    def destroy(self, request: Request, **address: Any) -> Response:
        """Delete a tenant, with its history."""
        delete_tenant(self.caller, self.get_object())
        return Response(status=204)
