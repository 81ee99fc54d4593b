from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from codemode_platform.console.activity.waterfall import waterfall
from codemode_platform.console.approvals.rows import request_rows, requests_of
from codemode_platform.console.forms import FormPage
from codemode_platform.console.pages import ListPage
from sandbox.approvals.deciding import decide, exact_arguments, readable_approvals
from sandbox.models import Approval
from tenants.callers import Power


class Requests(ListPage):
    power = Power.USE
    title = "Approvals"
    template_name = "console/approvals/list.html"
    searched = ("tool", "caller_name", "decided_by_name")

    @property
    def status(self) -> str:
        """Empty for all."""
        asked = self.request.GET.get("status", "")
        return asked if asked in Approval.Status.values else ""

    def rows(self) -> QuerySet[Approval]:
        rows = request_rows(self.caller)
        return rows.filter(status=self.status) if self.status else rows

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(statuses=Approval.Status.values, **kwargs)


class DecisionForm(forms.Form):
    verdict = forms.ChoiceField(choices=[("approve", "Approve"), ("reject", "Reject")])
    comment = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 3, "maxlength": 1000}),
        help_text="Optional. It is kept with the decision, and the model reads that of a rejection.",
    )

    def clean_comment(self) -> str:
        return str(self.cleaned_data["comment"]).replace("\r\n", "\n")


class RequestPage(FormPage):
    power = Power.USE
    title = "Approval request"
    template_name = "console/approvals/request.html"
    form_class = DecisionForm

    @cached_property
    def approval(self) -> Approval:
        return get_object_or_404(readable_approvals(self.caller), pk=self.kwargs["pk"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        approval, execution = self.approval, self.approval.execution
        exact = exact_arguments(self.caller, approval)
        return super().get_context_data(
            approval=approval,
            arguments=exact or approval.arguments,
            is_exact=exact is not None,
            execution=execution,
            waterfall=waterfall(execution, None, only_problems=False),
            others=[other for other in requests_of(execution) if other != approval],
            **kwargs,
        )

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        self.caller.require(Power.ADMINISTER, "decide on a request")
        return super().post(request, *args, **kwargs)

    def save(self, form: DecisionForm) -> HttpResponse:
        values = form.cleaned_data
        decide(self.caller, self.approval, approve=values["verdict"] == "approve", comment=values["comment"])
        messages.success(self.request, f"The request is {self.approval.status}.")
        return redirect(self.url("approval", self.approval.pk))
