from typing import Any

from django.db.models import QuerySet
from django_filters import rest_framework as filters
from rest_framework import mixins, serializers

from tenants.api.base import TenantViewSet
from tenants.catalog.catalog import read_definitions, read_tools
from tenants.catalog.definitions import SharedDefinitions
from tenants.catalog.signatures import signature
from tenants.models import Tool


class ToolSerializer(serializers.ModelSerializer[Tool]):
    """Each schema stands alone: it holds the shared types that it refers to."""

    effect = serializers.CharField()
    input_schema = serializers.SerializerMethodField()

    class Meta:
        model = Tool
        fields = ["name", "source", "description", "effect", "enabled", "input_schema"]

    def get_input_schema(self, tool: Tool) -> dict[str, Any]:
        return self.definitions(tool).complete(tool.input_schema)

    def definitions(self, tool: Tool) -> SharedDefinitions:
        by_source: dict[int, SharedDefinitions] = self.context["definitions"]
        if tool.source_id not in by_source:
            by_source[tool.source_id] = read_definitions(tool.source)
        return by_source[tool.source_id]

    def to_representation(self, tool: Tool) -> dict[str, object]:
        return {**super().to_representation(tool), "source": tool.source.name}


class ToolDetailSerializer(ToolSerializer):
    output_schema = serializers.SerializerMethodField()
    signature = serializers.SerializerMethodField()

    class Meta(ToolSerializer.Meta):
        fields = [*ToolSerializer.Meta.fields, "output_schema", "signature"]

    def get_output_schema(self, tool: Tool) -> dict[str, Any] | None:
        return self.definitions(tool).complete(tool.output_schema) if tool.output_schema else None

    def get_signature(self, tool: Tool) -> str:
        [listed] = read_tools(tool.source, Tool.objects.filter(pk=tool.pk))
        return signature(listed, tool.observed_schema)


class ToolFilter(filters.FilterSet):
    name = filters.CharFilter()
    source = filters.CharFilter("source__name")


class ToolViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Tool]):
    filterset_class = ToolFilter
    ordering = "name"
    lookup_field = "name"
    lookup_value_converter = "path"  # a name may hold a slash

    def get_queryset(self) -> QuerySet[Tool]:
        return Tool.objects.defer("embedding").prefetch_related("source")

    def get_serializer_class(self) -> type[ToolSerializer]:
        return ToolDetailSerializer if self.detail else ToolSerializer

    def get_serializer_context(self) -> dict[str, Any]:
        return {**super().get_serializer_context(), "definitions": {}}
