"""The audit log over REST."""

from datetime import UTC, datetime
from typing import Any, TypeVar

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers
from rest_framework.generics import get_object_or_404

from sandbox.models import AuditRow, Call, Execution
from tenants.api.base import JsonText, TenantViewSet
from tenants.callers import Power

Audited = TypeVar("Audited", bound=AuditRow)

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


class MomentFilter(filters.IsoDateTimeFilter):
    def __init__(self, lookup: str) -> None:
        years = [
            MinValueValidator(datetime(1970, 1, 1, tzinfo=UTC)),
            MaxValueValidator(datetime(9000, 1, 1, tzinfo=UTC)),
        ]
        super().__init__("started_at", lookup, validators=years)


class AuditFilter(filters.FilterSet):
    caller = filters.CharFilter()
    since = MomentFilter("gte")
    until = MomentFilter("lt")


class ExecutionFilter(AuditFilter):
    status = filters.ChoiceFilter(choices=Execution.Status.choices)


class CallFilter(AuditFilter):
    status = filters.ChoiceFilter(choices=Call.Status.choices)
    tool = filters.CharFilter()
    execution = filters.UUIDFilter()


class AuditViewSet(mixins.ListModelMixin, TenantViewSet[Audited]):
    def readable(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows if self.caller.can(Power.AUDIT) else rows.filter(caller=self.caller.id)


class ExecutionViewSet(mixins.RetrieveModelMixin, AuditViewSet[Execution]):
    serializer_class = ExecutionSerializer
    filterset_class = ExecutionFilter

    def get_queryset(self) -> QuerySet[Execution]:
        return self.readable(Execution.objects.all())


class CallViewSet(AuditViewSet[Call]):
    serializer_class = CallSerializer
    filterset_class = CallFilter

    def get_queryset(self) -> QuerySet[Call]:
        return self.readable(Call.objects.all())


class ExecutionCallViewSet(CallViewSet):
    ordering = "seq"

    def get_queryset(self) -> QuerySet[Call]:
        execution = get_object_or_404(self.readable(Execution.objects.only("pk")), pk=self.kwargs["execution"])
        return Call.objects.filter(execution=execution)
