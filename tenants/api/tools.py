from typing import Annotated, Any

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenants.api.base import TenantViewSet
from tenants.api.parsing import typed
from tenants.callers import Power
from tenants.catalog.catalog import read_tools
from tenants.catalog.signatures import signature
from tenants.effects import Effect
from tenants.models import Source, Tool
from tenants.services.policies import find_policy
from tenants.services.tools import accept_effect, change_tool

Claim = Annotated[str, msgspec.Meta(pattern=r"\A[a-z_]*\Z")]


class ToolSerializer(serializers.ModelSerializer[Tool]):
    effect = serializers.ChoiceField(Effect.choices, read_only=True, help_text="As policies judge it.")
    accept_effect = serializers.CharField(
        write_only=True, required=False, allow_blank=True, help_text="Repeat its `claimed_effect` to accept that."
    )

    class Meta:
        model = Tool
        fields = ["name", "source", "description", "effect", "effect_override", "enabled"]
        fields += ["claimed_effect", "accept_effect"]
        read_only_fields = ["name", "description", "claimed_effect"]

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
    has_claim = filters.BooleanFilter("claimed_effect", "isnull", exclude=True, help_text="Of a milder effect.")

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
        """Disable a tool or correct its effect, which syncs and `apply` leave alone, or accept its claimed effect."""
        tool, values = self.get_object(), typed(self.body([*Tool.LOGGED, "accept_effect"]), accept_effect=Claim)
        with transaction.atomic():
            if "accept_effect" in values:
                accept_effect(self.caller, tool, values.pop("accept_effect"))
                tool.refresh_from_db(fields=["declared_effect", "claimed_effect"])
            change_tool(self.caller, tool, values)
        return self.show(tool)


def _runnable(tools: QuerySet[Tool], policy_name: str) -> QuerySet[Tool]:
    policy, sources = find_policy(policy_name).spec(), Source.objects.filter(enabled=True).in_bulk()
    tools = tools.filter(enabled=True, source__in=sources)
    columns = tools.values_list("pk", "name", "source", "own_name", "declared_effect", "effect_override")
    allowed = [
        pk for pk, name, source, *hints in columns if policy.decide(name, sources[source].effect_of(*hints)[0]).allowed
    ]
    return tools.filter(pk__in=allowed)
