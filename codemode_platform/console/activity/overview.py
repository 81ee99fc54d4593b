"""A tenant's first page: its figures, or for an agent and for a new tenant, how to begin."""

from typing import Any

from django.views.generic import TemplateView

from codemode_platform.console.activity.history import execution_rows
from codemode_platform.console.approvals.rows import pending_requests
from codemode_platform.console.catalog.tool_changes import claims
from codemode_platform.console.pages import Page
from sandbox.history import readable
from sandbox.models import Execution
from sandbox.statistics import MAX_HOURLY_HOURS, statistics
from tenants.callers import Power
from tenants.models import Key, Source
from tenants.services.sources import problem_for

SPANS = {"24": "24 hours", "72": "3 days", "168": "7 days", "720": "30 days"}  # by their hours
DEFAULT_SPAN = "24"
LATEST_EXECUTIONS = 8
LATEST_REQUESTS = 5


class Overview(Page, TemplateView):
    power = Power.USE
    title = "Overview"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        latest = list(execution_rows(readable(self.caller, Execution).order_by("-pk"))[:LATEST_EXECUTIONS])
        pending = pending_requests(self.caller)
        context = super().get_context_data(
            space=self.tenant,
            rows=latest,
            pending=pending[:LATEST_REQUESTS],
            pending_count=pending.count(),
            claim_count=claims().count() if self.caller.can(Power.ADMINISTER) else 0,
            **kwargs,
        )
        if not self.caller.can(Power.AUDIT):
            self.template_name = "console/activity/overview_agent.html"
            return context
        if not latest:
            self.template_name = "console/activity/overview_new.html"
            return context | {"has_source": Source.objects.exists(), "has_key": Key.objects.exists()}
        self.template_name = "console/activity/overview.html"
        return context | self._figures()

    def _figures(self) -> dict[str, Any]:
        span = asked if (asked := self.request.GET.get("hours", "")) in SPANS else DEFAULT_SPAN
        figures = statistics(self.caller, int(span))
        total = figures["total"]
        busy, idle = self.executor.pools.use(self.caller.tenant_id)
        return {
            "span": span,
            "spans": SPANS,
            "figures": figures,
            "since": total["start"].strftime("%Y-%m-%dT%H:%M"),
            "failed_percent": 100 * total["failed"] / max(1, total["executions"]),
            "errors": list(figures["errors"].items()),
            "chart": {"points": figures["series"], "isHourly": int(span) <= MAX_HOURLY_HOURS},
            "sources": [(source, problem_for(self.caller, source, source.problem)) for source in Source.objects.all()],
            "busy_workers": busy,
            "idle_workers": idle,
        }
