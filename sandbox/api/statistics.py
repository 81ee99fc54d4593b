from typing import Any

from drf_spectacular.plumbing import resolve_type_hint
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from sandbox.models import Tally
from sandbox.statistics import MAX_HOURS, Statistics, statistics
from tenants.api.base import TenantViewSet
from tenants.callers import Power


class SpanSerializer(serializers.Serializer[Any]):
    hours = serializers.IntegerField(default=24, min_value=1, max_value=MAX_HOURS, help_text="How far back to look.")


class StatisticsViewSet(TenantViewSet[Tally]):
    model = Tally
    power = Power.AUDIT

    @extend_schema(parameters=[SpanSerializer], responses={200: resolve_type_hint(Statistics)})  # type: ignore[no-untyped-call]
    def retrieve(self, request: Request, **address: Any) -> Response:
        """Executions, failures and latency over time, with the busiest and most refused tools. For auditors."""
        span = SpanSerializer(data=request.query_params)
        span.is_valid(raise_exception=True)
        return Response(statistics(self.caller, span.validated_data["hours"]))
