"""What syncs changed in tools, and the milder effects that wait for an admin."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet

from codemode_platform.console.forms import Action
from codemode_platform.console.pages import ListPage, query_text
from tenants.callers import Caller, Power
from tenants.effects import NOT_READ
from tenants.models import Guardrails, Tool, ToolChange
from tenants.services.tools import accept_effect

MAX_LISTED_CLAIMS = 100
_CLAIM_WORDS = {"": "no effect", NOT_READ: "only that it is no read"}
_LINE_KINDS = {"+": "added", "-": "removed", "@": "gap"}


def claims() -> QuerySet[Tool]:
    return Tool.objects.filter(claimed_effect__isnull=False)


def may_ease_effects(caller: Caller) -> bool:
    """For what a page offers. The services enforce it."""
    return caller.can(Power.OPERATE) or not Guardrails.current().rest_on_effects


class ToolChanges(ListPage):
    power = Power.ADMINISTER
    title = "Changed tools"
    template_name = "console/catalog/tool_changes.html"
    searched = ("name", "source__name")

    def chosen(self) -> dict[str, str]:
        """The source or tool that a link narrowed the page to."""
        asked = {"source__name": query_text(self.request.GET, "source"), "name": query_text(self.request.GET, "tool")}
        return {column: value for column, value in asked.items() if value}

    def rows(self) -> QuerySet[ToolChange]:
        return ToolChange.objects.filter(**self.chosen()).select_related("source").order_by("-id")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        claiming = claims().filter(**self.chosen()).select_related("source").defer("embedding", "input_schema")
        context = super().get_context_data(
            claims=[_claim(tool) for tool in claiming[:MAX_LISTED_CLAIMS]],
            claim_count=claiming.count(),
            may_accept=may_ease_effects(self.caller),
            **kwargs,
        )
        return context | {"changes": [(change, _lines(change.diff)) for change in context["rows"]]}


def _claim(tool: Tool) -> dict[str, Any]:
    claimed = tool.claimed_effect or ""
    would_be = tool.source.effect_of(tool.own_name, claimed, tool.effect_override)[0]
    return {"tool": tool, "words": _CLAIM_WORDS.get(claimed, claimed), "would_be": would_be}


def _lines(diff: str) -> list[tuple[str, str]]:
    return [(_LINE_KINDS.get(line[:1], "same"), line) for line in diff.split("\n")]


class AcceptEffect(Action):
    power = Power.ADMINISTER

    def act(self) -> str:
        name, claimed = (query_text(self.request.POST, field) for field in ("tool", "claimed"))
        tool = Tool.objects.filter(name=name).first()
        if tool is None:
            raise ValidationError("There is no such tool now.")
        accept_effect(self.caller, tool, claimed)
        tool.refresh_from_db()
        return f"Accepted. The tool's effect is {tool.effect}."

    def next_url(self) -> str:
        return self.url("tool-changes")
