"""The audit log over REST."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.generics import get_object_or_404

from sandbox.history import Audited, CallFilter, ExecutionFilter, readable
from sandbox.models import Call, Execution
from tenants.api.base import JsonText, TenantViewSet

_SHARED_FIELDS = ["id", "status", "caller", "caller_name", "started_at", "duration_ms", "error"]
_RESULT_FIELDS = ["result", "result_size", "result_sha256"]


class AuditSerializer(serializers.ModelSerializer[Audited]):
    result = JsonText()
    error = serializers.SerializerMethodField()

    def get_error(self, row: Audited) -> dict[str, Any] | None:
        line = {"line": row.error_line} if isinstance(row, Execution) and row.error_line else {}
        return {"code": row.error_code, "message": row.error_message, **line} if row.error_code else None


class ExecutionSerializer(AuditSerializer[Execution]):
    class Meta:
        model = Execution
        fields = [*_SHARED_FIELDS, "kind", "policy", "call_count", "script", "console", *_RESULT_FIELDS]


class CallSerializer(AuditSerializer[Call]):
    execution = serializers.UUIDField(source="execution_id")
    arguments = JsonText()

    class Meta:
        model = Call
        fields = [
            *_SHARED_FIELDS,
            *["execution", "seq", "tool", "effect", "rule", "arguments", "arguments_size", "arguments_sha256"],
            *_RESULT_FIELDS,
        ]


class ExecutionViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Execution]):
    serializer_class = ExecutionSerializer
    filterset_class = ExecutionFilter

    def get_queryset(self) -> QuerySet[Execution]:
        return readable(self.caller, Execution)


class CallViewSet(mixins.ListModelMixin, TenantViewSet[Call]):
    serializer_class = CallSerializer
    filterset_class = CallFilter

    def get_queryset(self) -> QuerySet[Call]:
        return readable(self.caller, Call)


class ExecutionCallViewSet(CallViewSet):
    ordering = "seq"

    def get_queryset(self) -> QuerySet[Call]:
        execution = get_object_or_404(readable(self.caller, Execution).only("pk"), pk=self.kwargs["execution"])
        return Call.objects.filter(execution=execution)
