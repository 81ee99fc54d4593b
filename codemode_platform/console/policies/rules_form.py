"""What a policy's form and the guardrails' have in common: rows of rules, and limits."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Model
from django.http import QueryDict

from tenants.rules import Rule

ACTIONS = ("allow", "deny", "approve")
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

    def __init__(self, model: type[Model], column_name: str, label: str, unit: str, about: str) -> None:
        column: Any = model._meta.get_field(column_name)
        least, most = (validator.limit_value for validator in column.validators[:2])
        widget = forms.NumberInput({"min": least, "max": most, "placeholder": column.get_default() or "No limit"})
        super().__init__(label=label, required=False, widget=widget, help_text=f"{about} {least:,} to {most:,}.")
        self.unit = unit
        self.ceiling: int | None = None


class RulesForm(forms.Form):
    actions = ACTIONS
    new_rule = RuleRow()

    def __init__(self, rules: Iterable[Rule], data: QueryDict | None, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        if data is None:
            self.rules = [RuleRow(", ".join(rule.patterns), rule.action, rule.when or "") for rule in rules]
        else:
            columns = (data.getlist(f"rule-{column}") for column in ("tools", "action", "when"))
            self.rules = [RuleRow(*row) for row in zip_longest(*columns, fillvalue="")]

    def limits(self) -> list[forms.BoundField]:
        return [field for field in self if isinstance(field.field, LimitField)]

    def filled_rules(self) -> list[RuleRow]:
        return [row for row in self.rules if row.tools.strip() or row.when.strip()]

    def place_on_rules(self, error: ValidationError) -> list[str]:
        """Puts each message about a rule on its row, and returns the others."""
        others = []
        for message in error.messages:
            if found := _OF_A_RULE.match(message):
                self.filled_rules()[int(found[1])].problem = found[2]
            else:
                others.append(message)
        return others

    def refusal(self, error: ValidationError) -> ValidationError:
        return ValidationError(self.place_on_rules(error) or "Nothing was saved: a rule needs a change.")
