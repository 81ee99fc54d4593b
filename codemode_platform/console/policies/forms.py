"""A policy's form. It only parses: the service validates."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from tenants.models import Policy

ACTIONS = ("allow", "deny", "approve")
PICKER = {"rows": 1, "class": "cm-mono", "spellcheck": "false"}
_OF_A_RULE = re.compile(r"rules\[(\d+)\]\S*: (.*)", re.DOTALL)


def split_names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


@dataclass
class RuleRow:
    tools: str = ""
    action: str = "deny"
    when: str = ""
    problem: str = ""
    note: str = ""

    def value(self) -> dict[str, Any]:
        patterns, when = split_names(self.tools), self.when.strip().replace("\r\n", "\n")
        rule = {"tools": patterns[0] if len(patterns) == 1 else patterns, "action": self.action}
        return rule | {"when": when} if when else rule


class LimitField(forms.IntegerField):
    """Takes its bounds and its default from the model."""

    def __init__(self, column_name: str, label: str, unit: str, about: str) -> None:
        column: Any = Policy._meta.get_field(column_name)
        least, most = (validator.limit_value for validator in column.validators[:2])
        widget = forms.NumberInput({"min": least, "max": most, "placeholder": column.get_default() or "No limit"})
        super().__init__(label=label, required=False, widget=widget, help_text=f"{about} {least:,} to {most:,}.")
        self.unit = unit


class PolicyForm(forms.Form):
    name = forms.CharField(help_text="Keys and members are bound to it by this name, which cannot change.")
    allow_destructive = forms.BooleanField(
        label="Allow destructive tools",
        required=False,
        help_text="Without this, tools that delete or overwrite stay hidden, even if a rule allows them.",
    )
    timeout_ms = LimitField("timeout_ms", "Timeout", "ms", "Waits on tools count too.")
    memory_limit_mb = LimitField("memory_limit_mb", "Memory", "MB", "For each script.")
    max_tool_calls = LimitField("max_tool_calls", "Tool calls", "a script", "Refused ones count too.")
    executions_per_minute = LimitField("executions_per_minute", "Executions", "a minute", "For each caller.")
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

    def __init__(self, policy: Policy, data: QueryDict | None = None, **options: Any) -> None:
        initial = {name: getattr(policy, name) for name in Policy.SETTINGS}
        super().__init__(data, initial=initial | {"always_visible": ", ".join(policy.always_visible)}, **options)
        if policy.pk:
            del self.fields["name"]
        if data is None:
            self.rules = [
                RuleRow(", ".join(rule.patterns), rule.action, rule.when or "") for rule in policy.spec().rules
            ]
        else:
            columns = (data.getlist(f"rule-{column}") for column in ("tools", "action", "when"))
            self.rules = [RuleRow(*row) for row in zip_longest(*columns, fillvalue="")]

    def limits(self) -> list[forms.BoundField]:
        return [field for field in self if isinstance(field.field, LimitField)]

    def filled_rules(self) -> list[RuleRow]:
        return [row for row in self.rules if row.tools.strip() or row.when.strip()]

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

    def place_on_rules(self, error: ValidationError) -> list[str]:
        """Puts each message about a rule on its row, and returns the others."""
        others = []
        for message in error.messages:
            if found := _OF_A_RULE.match(message):
                self.filled_rules()[int(found[1])].problem = found[2]
            else:
                others.append(message)
        return others
