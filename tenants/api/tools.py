from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from tenants.api.base import JsonText, TenantViewSet
from tenants.models import Tool


class ToolSerializer(serializers.ModelSerializer[Tool]):
    effect = serializers.CharField()
    input_schema = JsonText()
    output_schema = JsonText()

    class Meta:
        model = Tool
        fields = ["name", "source", "description", "effect", "enabled", "input_schema", "output_schema"]

    def to_representation(self, tool: Tool) -> dict[str, object]:
        return {**super().to_representation(tool), "source": tool.source.name}


class ToolFilter(filters.FilterSet):
    name = filters.CharFilter()
    source = filters.CharFilter("source__name")


class ToolViewSet(mixins.ListModelMixin, TenantViewSet[Tool]):
    serializer_class = ToolSerializer
    filterset_class = ToolFilter
    ordering = "name"

    def get_queryset(self) -> QuerySet[Tool]:
        return Tool.objects.prefetch_related("source")
