from typing import Any

from django.db.models import Q, QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.callers import Power
from tenants.catalog.catalog import read_tools
from tenants.catalog.signatures import signature
from tenants.effects import Effect
from tenants.models import Source, Tool
from tenants.services.policies import find_policy
from tenants.services.sources import change_tool


class ToolSerializer(serializers.ModelSerializer[Tool]):
    effect = serializers.ChoiceField(Effect.choices, read_only=True, help_text="As policies judge it.")

    class Meta:
        model = Tool
        fields = ["name", "source", "description", "effect", "effect_override", "enabled"]
        read_only_fields = ["name", "description"]

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "source": serializers.CharField(read_only=True)}  # a field's own attribute too


class ToolDetailSerializer(ToolSerializer):
    """Each schema stands alone: it holds the shared types that it refers to."""

    input_schema = serializers.SerializerMethodField()
    output_schema = serializers.SerializerMethodField()
    signature = serializers.SerializerMethodField(help_text="As the model sees it.")

    class Meta(ToolSerializer.Meta):
        fields = [*ToolSerializer.Meta.fields, "input_schema", "output_schema", "signature"]

    def to_representation(self, tool: Tool) -> dict[str, Any]:
        [self._listed] = read_tools(tool.source, Tool.objects.filter(pk=tool.pk))
        return super().to_representation(tool)

    def get_input_schema(self, tool: Tool) -> dict[str, Any]:
        return self._listed.input_schema

    def get_output_schema(self, tool: Tool) -> dict[str, Any] | None:
        return self._listed.output_schema

    def get_signature(self, tool: Tool) -> str:
        return signature(self._listed, tool.observed_schema)


class ToolFilter(filters.FilterSet):
    name = filters.CharFilter()
    source = filters.CharFilter("source__name")
    search = filters.CharFilter(method="containing", max_length=200, help_text="Text in its name or description.")

    def containing(self, tools: QuerySet[Tool], name: str, text: str) -> QuerySet[Tool]:
        return tools.filter(Q(name__icontains=text) | Q(description__icontains=text))


@extend_schema_view(
    list=extend_schema(parameters=[OpenApiParameter("policy", description="For admins: those that it lets run.")])
)
class ToolViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet[Tool]):
    """An admin sees every tool. An agent or auditor sees those that their policy lets run."""

    model = Tool
    power = Power.USE
    filterset_class = ToolFilter
    ordering = lookup_field = "name"
    lookup_value_converter = "path"  # a name may hold a slash

    def rows(self) -> QuerySet[Tool]:
        tools = Tool.objects.defer("embedding", "input_schema", "output_schema", "route").prefetch_related("source")
        if self.detail:
            tools = tools.filter(name=self.kwargs["name"])
        if asked := self.request.query_params.get("policy"):
            self.caller.require(Power.ADMINISTER, "look through a policy of their choice")
            return _runnable(tools, asked)
        return tools if self.caller.can(Power.ADMINISTER) else _runnable(tools, self.caller.policy)

    def get_serializer_class(self) -> type[ToolSerializer]:
        return ToolDetailSerializer if self.detail else ToolSerializer

    def partial_update(self, request: Request, **address: Any) -> Response:
        """Disable a tool, or correct its effect. Syncs and `apply` leave both alone."""
        change_tool(self.caller, tool := self.get_object(), self.body())
        return self.show(tool)


def _runnable(tools: QuerySet[Tool], policy_name: str) -> QuerySet[Tool]:
    policy, sources = find_policy(policy_name).spec(), Source.objects.filter(enabled=True).in_bulk()
    tools = tools.filter(enabled=True, source__in=sources)
    columns = tools.values_list("pk", "name", "source", "own_name", "declared_effect", "effect_override")
    allowed = [
        pk for pk, name, source, *hints in columns if policy.decide(name, sources[source].effect_of(*hints)[0]).allowed
    ]
    return tools.filter(pk__in=allowed)
