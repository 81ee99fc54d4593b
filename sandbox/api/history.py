import uuid
from functools import partial
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from sandbox.api.export import MEDIA_TYPES, export
from sandbox.api.records import CallSerializer, ExecutionSerializer, RecordSerializer
from sandbox.history import Audited, AuditFilter, CallFilter, ExecutionFilter, calls_of, readable, search
from sandbox.models import Call, Execution
from sandbox.stopping import request_stop
from tenants.api.base import TenantViewSet
from tenants.api.pages import Batch
from tenants.callers import Power
from tenants.services.fields import at


class HistoryViewSet(mixins.ListModelMixin, TenantViewSet[Audited]):
    power = Power.USE
    serializer_class: type[RecordSerializer[Audited]]
    filterset_class: type[AuditFilter]

    def rows(self) -> QuerySet[Audited, Any]:
        return self.serializer_class.columns_of(readable(self.caller, self.model))

    def find_execution(self, pk: Any) -> Execution:
        return get_object_or_404(readable(self.caller, Execution).only("caller", "status"), pk=pk)


class LogViewSet(HistoryViewSet[Audited]):
    def batch(self, rows: QuerySet[Audited, Any], after: Any, size: int, max_chars: int) -> Batch:
        """Not from `rows`, but by a search for them whose cost is bounded. The next batch goes on where it gave up."""
        chosen = self.filterset_class(self.request.query_params, rows)
        chosen.is_valid()  # as `filter_queryset` has found
        found, gave_up_at = search(self.caller, self.model, chosen, uuid.UUID(str(after)) if after else None)
        batch = super().batch(self.serializer_class.columns_of(found), None, size, max_chars)
        return Batch(batch.rows, batch.rest or gave_up_at)

    @extend_schema(
        parameters=[OpenApiParameter("format", enum=list(MEDIA_TYPES), default="jsonl")],
        responses={(200, media_type): str for media_type in MEDIA_TYPES.values()},
        filters=True,
    )
    @action(detail=False)
    def export(self, request: Request, **address: Any) -> StreamingHttpResponse:
        """Every row that the filters match, newest first, as JSON Lines or CSV."""
        formats = forms.ChoiceField(choices=[(name, name) for name in MEDIA_TYPES])
        with at("format"):
            file_format = formats.clean(request.query_params.get("format", "jsonl"))
        read_batch = partial(self.batch, self.filter_queryset(self.rows()))
        return export(self.caller, read_batch, self.serializer_class(), file_format)


class ExecutionViewSet(mixins.RetrieveModelMixin, LogViewSet[Execution]):
    """Scripts and direct calls, newest first. An agent sees only its own."""

    model = Execution
    serializer_class = ExecutionSerializer
    filterset_class = ExecutionFilter
    lookup_value_converter = "uuid"

    @extend_schema(request=None, responses={202: None})
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: Any, **address: Any) -> Response:
        """Stop an execution, within a second. Its own caller or an admin may."""
        request_stop(self.caller, self.find_execution(pk))
        return Response(status=202)


class CallViewSet(LogViewSet[Call]):
    """Calls of tools, refused ones too, newest first. An agent sees only its own."""

    model = Call
    serializer_class = CallSerializer
    filterset_class = CallFilter


class ExecutionCallViewSet(HistoryViewSet[Call]):
    """One execution's calls, in the order that it made them."""

    model = Call
    serializer_class = CallSerializer
    filterset_class = CallFilter
    ordering = "seq"

    def rows(self) -> QuerySet[Call, Any]:
        execution = self.find_execution(self.kwargs["execution"])
        return CallSerializer.columns_of(calls_of(execution))
