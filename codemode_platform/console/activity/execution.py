"""One execution: its page, its calls' payloads, and its buttons."""

import asyncio
from typing import Any

from asgiref.sync import async_to_sync
from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.shortcuts import get_object_or_404
from django.views.generic import TemplateView

from codemode_platform.console.activity.history import CALLS_PER_PAGE
from codemode_platform.console.activity.waterfall import waterfall
from codemode_platform.console.approvals.rows import requests_of
from codemode_platform.console.forms import Action
from codemode_platform.console.pages import Page
from sandbox.audit.payloads import MAX_KEPT_BYTES
from sandbox.history import readable
from sandbox.models import Approval, Call, Execution
from sandbox.outcome import Failure, Outcome
from sandbox.stopping import may_stop, request_stop
from tenants.callers import Power

RESUME_WAIT_S = 2  # for a refusal. A script that takes longer goes on, and its page follows it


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
        is_open = execution.status in (Execution.Status.RUNNING, Execution.Status.PAUSED)
        requests = requests_of(execution)
        return super().get_context_data(
            execution=execution,
            is_open=is_open,
            can_cancel=is_open and may_stop(self.caller, execution),
            requests=requests,
            is_waiting=any(request.status == Approval.Status.PENDING for request in requests),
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


class ExecutionAction(Action):
    power = Power.USE

    def execution(self) -> Execution:
        return get_object_or_404(readable(self.caller, Execution), pk=self.kwargs["pk"])

    def next_url(self) -> str:
        return self.url("execution", self.kwargs["pk"])


class Cancel(ExecutionAction):
    def act(self) -> str:
        request_stop(self.caller, self.execution())
        return "The execution is being cancelled. A write that was already sent still takes effect."


class Resume(ExecutionAction):
    def act(self) -> str:
        execution = self.execution()
        if execution.caller != self.caller.id:
            raise PermissionDenied("Only whoever ran a script can resume it.")
        if execution.status != Execution.Status.PAUSED:
            raise ValidationError(f"This execution is not paused: it is {execution.status}.")
        if any(request.status == Approval.Status.PENDING for request in requests_of(execution)):
            raise ValidationError("It is still waiting for a decision.")
        outcome = async_to_sync(self._resume)(execution)
        ending = outcome.ending if outcome else None
        is_paused = self.execution().status == Execution.Status.PAUSED
        if is_paused and isinstance(ending, Failure) and ending.code != "approval_required":
            raise ValidationError(ending.message)
        return "The script was resumed."

    async def _resume(self, execution: Execution) -> Outcome | None:
        try:
            return await asyncio.wait_for(self.executor.resume(self.caller, str(execution.pk)), RESUME_WAIT_S)
        except TimeoutError:
            return None
