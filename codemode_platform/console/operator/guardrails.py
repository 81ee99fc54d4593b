from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect

from codemode_platform.console.forms import FormPage, model_field
from codemode_platform.console.policies.rules_form import LimitField, RulesForm
from tenants.models import Guardrails
from tenants.rules import Rule
from tenants.services.governance import save_guardrails
from tenants.validation import shaped


class GuardrailsForm(RulesForm):
    timeout_ms = LimitField(Guardrails, "timeout_ms", "Timeout", "ms", "For each script.")
    memory_limit_mb = LimitField(Guardrails, "memory_limit_mb", "Memory", "MB", "For each script.")
    max_tool_calls = LimitField(Guardrails, "max_tool_calls", "Tool calls", "a script", "Refused ones count too.")
    executions_per_minute = LimitField(
        Guardrails, "executions_per_minute", "Executions", "a minute", "For each caller."
    )
    allow_destructive = model_field(Guardrails, "allow_destructive", label="Let policies allow destructive tools")
    require_wasm = model_field(Guardrails, "require_wasm", label="Require WebAssembly")

    def __init__(self, guardrails: Guardrails, data: QueryDict | None) -> None:
        initial = {name: getattr(guardrails, name) for name in Guardrails.SETTINGS}
        super().__init__(shaped(guardrails.rules, list[Rule]), data, initial)


class GuardrailsPage(FormPage):
    title = "Guardrails"
    template_name = "console/operator/guardrails.html"

    def get_form(self, form_class: Any = None) -> forms.Form:
        return GuardrailsForm(Guardrails.current(), self.request.POST if self.request.method == "POST" else None)

    def save(self, form: GuardrailsForm) -> HttpResponse:
        try:
            save_guardrails(self.caller, form.cleaned_data | {"rules": [row.value() for row in form.filled_rules()]})
        except ValidationError as error:
            raise form.refusal(error) from None
        messages.success(self.request, "Saved the guardrails. They bind every tenant within a second.")
        return redirect("guardrails")
