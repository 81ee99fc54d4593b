from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.views.generic import TemplateView

from codemode_platform.console.catalog.live import search, snapshot_of
from codemode_platform.console.catalog.tool_changes import may_ease_effects
from codemode_platform.console.forms import Action
from codemode_platform.console.pages import Page, query_text
from codemode_platform.console.policies.verdicts import judge, runnable
from tenants.callers import Power
from tenants.catalog.catalog import read_tools
from tenants.catalog.search.model import model_status
from tenants.catalog.signatures import search_line, signature
from tenants.catalog.tool import CatalogTool
from tenants.effects import Effect
from tenants.models import Policy, Source, Tool
from tenants.services.policies import find_policy
from tenants.services.tools import change_tool
from tenants.snapshot import Snapshot

PAGE_SIZE = 50


class ToolRow(NamedTuple):
    tool: CatalogTool
    url: str
    is_enabled: bool


class ToolPage(Page):
    power = Power.USE

    @cached_property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self)

    @property
    def is_admin(self) -> bool:
        return self.caller.can(Power.ADMINISTER)

    @cached_property
    def visible(self) -> Mapping[str, CatalogTool]:
        """The enabled tools that the caller may see. An admin also sees disabled ones."""
        if self.is_admin:
            return self.snapshot.catalog.tools
        return runnable(find_policy(self.caller.policy).spec(), self.snapshot)

    def tool_url(self, name: str) -> str:
        # A source chooses the name, and a browser would follow a /../ in it to another page.
        return f"{self.url('tools')}{quote(name, safe='')}/"


class ToolList(ToolPage, TemplateView):
    title = "Tools"
    template_name = "console/catalog/tools.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        query, source, only = (query_text(self.request.GET, name).strip() for name in ("q", "source", "only"))
        page = Paginator(self.names(query, source, only), PAGE_SIZE).get_page(self.request.GET.get("page"))
        sources = (
            Source.objects.values_list("name", flat=True)
            if self.is_admin
            else sorted({tool.source for tool in self.visible.values()})
        )
        return super().get_context_data(
            page=page,
            rows=self.rows(list(page)),
            query=query,
            source=source,
            only=only,
            sources=sources,
            effects=Effect.values,
            model=model_status(),
        )

    def names(self, query: str, source: str, only: str) -> list[str]:
        stored = Tool.objects.filter(source__name=source) if source else Tool.objects.all()
        if self.is_admin and not query and not only:
            return list(stored.values_list("name", flat=True))  # the snapshot may be a moment behind a sync
        tools = search(self.snapshot.catalog, query) if query else self.visible.values()
        names = [
            tool.name
            for tool in tools
            if tool.name in self.visible and source in ("", tool.source) and only in ("", tool.effect)
        ]
        if self.is_admin and only in ("", "disabled"):  # the model's search knows nothing of these
            names += _disabled(stored.filter(name__icontains=query[:200])).values_list("name", flat=True)
        return list(dict.fromkeys(names))

    def rows(self, names: list[str]) -> list[ToolRow]:
        stored = Tool.objects.filter(name__in=names)
        disabled = set(_disabled(stored).values_list("name", flat=True))
        sources = Source.objects.filter(pk__in=stored.values("source"))
        tools = {tool.name: tool for source in sources for tool in read_tools(source, stored)}
        return [ToolRow(tools[name], self.tool_url(name), name not in disabled) for name in names if name in tools]


def _disabled(tools: QuerySet[Tool]) -> QuerySet[Tool]:
    return tools.exclude(enabled=True, source__enabled=True)


class ToolDetail(ToolPage, Action, TemplateView):
    template_name = "console/catalog/tool.html"

    @cached_property
    def row(self) -> Tool:
        name = self.kwargs["name"]
        if "\0" in name or not (self.is_admin or name in self.visible):
            raise Http404
        return get_object_or_404(Tool.objects.select_related("source"), name=name)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        row = self.row
        [tool] = read_tools(row.source, Tool.objects.filter(pk=row.pk))
        policies = Policy.objects.order_by("name") if self.is_admin else ()
        return super().get_context_data(
            title=f"Tool {tool.name}",
            row=row,
            tool=tool,
            search_line=search_line(tool),
            signature=signature(tool, row.observed_schema),
            own_effect=row.source.effect_of(row.own_name, row.declared_effect, "")[0],
            effects=Effect.values,
            may_ease=may_ease_effects(self.caller),
            verdicts=[(policy.name, judge(policy.spec(), tool)) for policy in policies],
        )

    def act(self) -> str:
        self.caller.require(Power.ADMINISTER, "change tools")
        sent = self.request.POST
        if "enabled" in sent:
            change_tool(self.caller, self.row, {"enabled": sent["enabled"] == "true"})
            return f"The tool is {'enabled' if self.row.enabled else 'disabled'}."
        change_tool(self.caller, self.row, {"effect_override": sent.get("effect_override", self.row.effect_override)})
        return f"The tool's effect is {self.row.effect}."

    def next_url(self) -> str:
        return self.tool_url(self.row.name)
