from typing import Any

import msgspec
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from sandbox.approvals.deciding import arguments_for, decide, readable_approvals
from sandbox.models import Approval
from tenants.api.base import TenantViewSet
from tenants.callers import Power


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    execution = serializers.UUIDField(source="execution_id")
    arguments = serializers.SerializerMethodField(help_text="Exact for an admin while the call may still be sent.")
    link = serializers.CharField(help_text="Its page in the console.")

    class Meta:
        model = Approval
        fields = [
            *["id", "status", "execution", "seq", "tool", "arguments", "rule", "caller", "caller_name", "link"],
            *["requested_at", "expires_at", "decided_at", "decided_by", "decided_by_name", "comment"],
        ]

    @extend_schema_field(OpenApiTypes.OBJECT)
    def get_arguments(self, approval: Approval) -> msgspec.Raw:
        return msgspec.Raw(arguments_for(self.context["view"].caller, approval))


class DecisionSerializer(serializers.Serializer[Any]):
    comment = serializers.CharField(required=False, max_length=1000, help_text="A rejection's reaches the script.")


class ApprovalFilter(filters.FilterSet):
    status = filters.ChoiceFilter(choices=Approval.Status.choices)
    execution = filters.UUIDFilter()


class ApprovalViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Approval]):
    """Requests to send a held call, newest first. An agent sees only its own."""

    model = Approval
    power = Power.USE
    serializer_class = ApprovalSerializer
    filterset_class = ApprovalFilter
    lookup_value_converter = "uuid"

    def rows(self) -> QuerySet[Approval]:
        return readable_approvals(self.caller).select_related("tenant")

    @extend_schema(request=DecisionSerializer)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, **address: Any) -> Response:
        """Let the call be sent when its script is resumed. Any admin may, but for the one who ran the script."""
        return self._decide(approve=True)

    @extend_schema(request=DecisionSerializer)
    @action(detail=True, methods=["post"])
    def reject(self, request: Request, **address: Any) -> Response:
        """Make the call throw `denied` when its script is resumed."""
        return self._decide(approve=False)

    def _decide(self, *, approve: bool) -> Response:
        approval = self.get_object()
        decide(self.caller, approval, approve=approve, comment=self.body(["comment"]).get("comment", ""))
        return self.show(approval)
