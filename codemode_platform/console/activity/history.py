"""The lists of executions and of calls."""

from typing import Any

from django import forms
from django.db.models import OuterRef, QuerySet, Subquery
from django.views.generic import TemplateView

from codemode_platform.console.pages import Page
from sandbox.history import AuditFilter, CallFilter, ExecutionFilter, search
from sandbox.models import AuditRow, Call, Execution
from tenants.callers import OPERATOR, Power
from tenants.models import Key, Member

PAGE_SIZE = 50
CALLS_PER_PAGE = 100  # of a waterfall
MAX_OFFERED_CALLERS = 200

_SHARED_COLUMNS = ("id", "status", "caller", "caller_name", "started_at", "duration_ms", "error_code")


def execution_rows(executions: QuerySet[Execution]) -> QuerySet[Any]:
    a_tool = Subquery(Call._base_manager.filter(execution=OuterRef("pk")).values("tool")[:1])
    rows: QuerySet[Any] = executions.values(*_SHARED_COLUMNS, "kind", "client", "policy", "call_count", a_tool=a_tool)
    return rows


def call_rows(calls: QuerySet[Call]) -> QuerySet[Any]:
    rows: QuerySet[Any] = calls.values(*_SHARED_COLUMNS, "execution", "seq", "tool", "effect")
    return rows


class HistoryPage(Page, TemplateView):
    power = Power.USE
    title = "History"
    template_name = "console/activity/history.html"
    model: type[AuditRow]
    filter_class: type[AuditFilter]

    def columns(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        raise NotImplementedError

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        chosen = self.filter_class(self.request.GET, self.model.objects.none())
        form = chosen.form
        form.fields["before"] = forms.UUIDField(required=False)
        rows, older, gave_up_at = [], None, None
        if form.is_valid():
            found, gave_up_at = search(self.caller, self.model, chosen, form.cleaned_data.pop("before"))
            rows = list(self.columns(found)[: PAGE_SIZE + 1])
            older = rows[PAGE_SIZE - 1]["id"] if len(rows) > PAGE_SIZE else gave_up_at
        return super().get_context_data(
            form=form,
            rows=rows[:PAGE_SIZE],
            older=older,
            gave_up=gave_up_at and older == gave_up_at,
            is_filtered=any(self.request.GET.get(name) for name in chosen.filters),
            callers=self._callers(rows) if self.caller.can(Power.AUDIT) else None,
            **kwargs,
        )

    def _callers(self, rows: list[dict[str, Any]]) -> list[tuple[str, str]]:
        """From the keys and members, since asking the log who is in it would read all of it."""
        keys = Key.objects.order_by("-pk")[:MAX_OFFERED_CALLERS]
        members = Member.objects.select_related("user")[:MAX_OFFERED_CALLERS]
        names = {asked: asked} if (asked := self.request.GET.get("caller")) else {}
        names |= {row["caller"]: row["caller_name"] for row in rows}
        names |= {f"key:{key.pk}": str(key) for key in keys}
        names |= {f"user:{member.user_id}": str(member) for member in members}
        names |= {OPERATOR: "command line", self.caller.id: self.caller.name}
        return sorted(names.items(), key=lambda pair: pair[1].lower())


class Executions(HistoryPage):
    model = Execution
    filter_class = ExecutionFilter
    extra_context = {"tab": "executions", "statuses": Execution.Status.values}

    def columns(self, rows: QuerySet[Execution]) -> QuerySet[Any]:
        return execution_rows(rows)


class Calls(HistoryPage):
    model = Call
    filter_class = CallFilter
    extra_context = {"tab": "calls", "statuses": Call.Status.values, "calls_per_page": CALLS_PER_PAGE}

    def columns(self, rows: QuerySet[Call]) -> QuerySet[Any]:
        return call_rows(rows)
