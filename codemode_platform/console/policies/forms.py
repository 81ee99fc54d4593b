"""A policy's form. It only parses: the service validates."""

from typing import Any

from django import forms
from django.http import QueryDict

from codemode_platform.console.policies.rules_form import LimitField, RulesForm, split_names
from tenants.models import Guardrails, Policy

PICKER = {"rows": 1, "class": "cm-mono", "spellcheck": "false"}


class PolicyForm(RulesForm):
    name = forms.CharField(help_text="Keys and members are bound to it by this name, which cannot change.")
    allow_destructive = forms.BooleanField(
        label="Allow destructive tools",
        required=False,
        help_text="Without this, a tool that deletes or overwrites runs only by a rule that asks for approval.",
    )
    timeout_ms = LimitField(Policy, "timeout_ms", "Timeout", "ms", "Waits on tools count too.")
    memory_limit_mb = LimitField(Policy, "memory_limit_mb", "Memory", "MB", "For each script.")
    max_tool_calls = LimitField(Policy, "max_tool_calls", "Tool calls", "a script", "Refused ones count too.")
    executions_per_minute = LimitField(Policy, "executions_per_minute", "Executions", "a minute", "For each caller.")
    engine = forms.ChoiceField(
        choices=[("native", "Native: the fastest"), ("wasm", "WebAssembly: a second wall, slower")], required=False
    )
    always_visible = forms.CharField(
        required=False,
        widget=forms.Textarea(PICKER | {"data-picker": "names", "placeholder": "Type to find a tool"}),
        help_text="Listed beside search, get_schema and execute, so that a client can call them without a script.",
    )
    search_description = forms.CharField(
        label="Description of search",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 3}),
        help_text="Replaces what the model reads about the search tool. The standard one names the sources.",
    )

    def __init__(self, policy: Policy, data: QueryDict | None = None) -> None:
        initial = {name: getattr(policy, name) for name in Policy.SETTINGS}
        super().__init__(policy.spec().rules, data, initial | {"always_visible": ", ".join(policy.always_visible)})
        if policy.pk:
            del self.fields["name"]
        self.guardrails = Guardrails.current()
        self.operator_rules = policy.spec(self.guardrails).operator_rules
        for name, field in self.fields.items():
            if isinstance(field, LimitField):
                field.ceiling = getattr(self.guardrails, name)

    def access(self) -> dict[str, Any]:
        """The values that decide which tools can run. They can be read while other fields are wrong."""
        return {
            "rules": [row.value() for row in self.filled_rules()],
            "allow_destructive": bool(self["allow_destructive"].value()),
            "always_visible": list(dict.fromkeys(split_names(self["always_visible"].value() or ""))),
        }

    def values(self) -> dict[str, Any]:
        values = self.cleaned_data | self.access()
        description = values["search_description"].replace("\r\n", "\n")
        values["search_description"] = description if description.strip() else ""
        return values | {"engine": values["engine"] or None}
