from typing import Any

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.api.policies import RuleField
from tenants.callers import Power
from tenants.models import ApprovalSettings, Guardrails, ToolChange
from tenants.services.governance import MIN_WEBHOOK_SECRET_CHARS, save_approval_settings, save_guardrails


class GuardrailsSerializer(serializers.ModelSerializer[Guardrails]):
    rules = serializers.ListField(
        child=RuleField(), required=False, help_text="They decide apart from a policy's, and the stricter holds."
    )

    class Meta:
        model = Guardrails
        fields = list(Guardrails.SETTINGS)


class GuardrailsViewSet(TenantViewSet[Guardrails]):
    """The ceilings and rules that bind every policy of every tenant. For operators."""

    model = Guardrails
    power = Power.OPERATE
    serializer_class = GuardrailsSerializer

    def retrieve(self, request: Request) -> Response:
        return self.show(Guardrails.current())

    def partial_update(self, request: Request) -> Response:
        """Change the guardrails. They apply within a second."""
        save_guardrails(self.caller, self.body())
        return self.retrieve(request)


class WebhookSerializer(serializers.Serializer[Any]):
    url = serializers.CharField(allow_blank=True, help_text="An empty one removes the webhook.")
    secret = serializers.CharField(required=False, min_length=MIN_WEBHOOK_SECRET_CHARS, help_text="Signs each request.")


class ApprovalSettingsSerializer(serializers.ModelSerializer[ApprovalSettings]):
    webhook = WebhookSerializer(required=False, write_only=True)

    class Meta:
        model = ApprovalSettings
        fields = ["expire_after_minutes", "webhook", "webhook_origin", "webhook_problem"]


class ApprovalSettingsViewSet(TenantViewSet[ApprovalSettings]):
    """How long a request waits for a decision, and where it is announced. For admins."""

    model = ApprovalSettings
    power = Power.ADMINISTER
    serializer_class = ApprovalSettingsSerializer

    def retrieve(self, request: Request, **address: Any) -> Response:
        return self.show(ApprovalSettings.of(self.caller.tenant_id))

    def partial_update(self, request: Request, **address: Any) -> Response:
        """Change them. Requests that are already waiting keep their expiry."""
        return self.show(save_approval_settings(self.caller, self.body()))


class ToolChangeSerializer(serializers.ModelSerializer[ToolChange]):
    class Meta:
        model = ToolChange
        fields = ["id", "at", "source", "name", "diff"]

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "source": serializers.CharField(read_only=True)}  # a field's own attribute too


class ToolChangeFilter(filters.FilterSet):
    name = filters.CharFilter(help_text="Of the tool.")
    source = filters.CharFilter("source__name")


class ToolChangeViewSet(mixins.ListModelMixin, TenantViewSet[ToolChange]):
    """What syncs changed in tools' effects, descriptions and schemas, newest first. For admins."""

    model = ToolChange
    power = Power.ADMINISTER
    serializer_class = ToolChangeSerializer
    filterset_class = ToolChangeFilter

    def rows(self) -> QuerySet[ToolChange]:
        return ToolChange.objects.select_related("source")
