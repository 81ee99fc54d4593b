"""Form fields for the lists and mappings in a source's settings."""

import shlex
from collections.abc import Sequence
from typing import Any

from django import forms
from django.core.exceptions import ValidationError


class LinesField(forms.Field):
    widget = forms.Textarea({"rows": 2, "class": "cm-mono", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        return [line.strip() for line in (value or "").splitlines() if line.strip()]

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (initial or []) != self.to_python(data)


class CommandField(forms.Field):
    """Split as a shell would, though none is run."""

    def prepare_value(self, value: Any) -> Any:
        return shlex.join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[str]:
        try:
            return shlex.split(value or "")
        except ValueError as error:
            raise ValidationError(f"{error}.") from None


class PairsWidget(forms.Widget):
    template_name = "console/catalog/pairs.html"

    def format_value(self, value: Any) -> Any:
        return [*(value or {}).items(), ("", "")]

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[tuple[str, str]]:
        return list(zip(data.getlist(f"{name}-name"), data.getlist(f"{name}-value"), strict=False))


class PairsField(forms.Field):
    """A mapping, as rows of a name and a value."""

    def __init__(self, example: tuple[str, str], choices: Sequence[str] = (), **options: Any) -> None:
        attrs = {"example": example, "choices": choices, "is_secret": isinstance(self, SecretsField)}
        super().__init__(required=False, widget=PairsWidget(attrs), **options)

    def to_python(self, value: Any) -> dict[str, str]:
        pairs: dict[str, str] = {}
        for name, text in ((name.strip(), text.strip()) for name, text in value):
            if name in pairs:
                raise ValidationError(f"{name} is given twice.")
            if bool(name) != bool(text):
                raise ValidationError(f"{name} needs a value." if name else "A value needs a name.")
            if name:
                pairs[name] = text
        return pairs

    def has_changed(self, initial: Any, data: Any) -> bool:
        return {name: str(value) for name, value in (initial or {}).items()} != self.to_python(data)


class SecretsField(PairsField):
    """Never has an initial value, so it counts as changed only when something is typed."""
