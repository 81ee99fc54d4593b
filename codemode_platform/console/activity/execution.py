"""One execution: its page, its calls' payloads, and its cancel button."""

from typing import Any

from django import forms
from django.shortcuts import get_object_or_404
from django.views.generic import TemplateView

from codemode_platform.console.activity.history import CALLS_PER_PAGE
from codemode_platform.console.activity.waterfall import waterfall
from codemode_platform.console.forms import Action
from codemode_platform.console.pages import Page
from sandbox.audit.payloads import MAX_KEPT_BYTES
from sandbox.history import readable
from sandbox.models import Call, Execution
from sandbox.stopping import may_stop, request_stop
from tenants.callers import Power


class WaterfallForm(forms.Form):
    first = forms.UUIDField(required=False)
    problems = forms.BooleanField(required=False)


class ExecutionPage(Page, TemplateView):
    power = Power.USE
    title = "Execution"
    template_name = "console/activity/execution.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        execution = get_object_or_404(readable(self.caller, Execution), pk=self.kwargs["pk"])
        form = WaterfallForm(self.request.GET)
        form.full_clean()  # a position that makes no sense shows the first calls
        first, problems = form.cleaned_data.get("first"), form.cleaned_data["problems"]
        return super().get_context_data(
            execution=execution,
            is_open=execution.status in (Execution.Status.RUNNING, Execution.Status.PAUSED),
            can_cancel=execution.status == Execution.Status.RUNNING and may_stop(self.caller, execution),
            waterfall=waterfall(execution, first, problems),
            first=first,
            only_problems=problems,
            is_long=execution.call_count > CALLS_PER_PAGE,
            max_kept_bytes=MAX_KEPT_BYTES,
            **kwargs,
        )


class CallDetails(Page, TemplateView):
    """A part of the waterfall, fetched when its row is opened."""

    power = Power.USE
    template_name = "console/activity/call.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        call = get_object_or_404(readable(self.caller, Call), pk=self.kwargs["pk"])
        return {"call": call, "max_kept_bytes": MAX_KEPT_BYTES}


class Cancel(Action):
    power = Power.USE

    def act(self) -> str:
        request_stop(self.caller, get_object_or_404(readable(self.caller, Execution), pk=self.kwargs["pk"]))
        return "The execution is being cancelled. A write that was already sent still takes effect."

    def next_url(self) -> str:
        return self.url("execution", self.kwargs["pk"])
