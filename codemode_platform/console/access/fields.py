"""What the forms for keys, members and invitations share."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.utils import timezone

from tenants.callers import Role
from tenants.models import Policy

_ROLES = {
    Role.AGENT.value: "Agent: runs scripts, and reads its own history",
    Role.AUDITOR.value: "Auditor: also reads all of the history",
    Role.ADMIN.value: "Admin: also changes sources, policies, keys and members",
}


def _policies() -> list[tuple[str, str]]:
    return [(name, name) for name in Policy.objects.values_list("name", flat=True)]


class GrantForm(forms.Form):
    role = forms.ChoiceField(choices=_ROLES)
    policy = forms.ChoiceField(choices=_policies, initial=Policy.DEFAULT_NAME, help_text="What its scripts may do.")


class LifetimeField(forms.ChoiceField):
    """Cleans to the time of expiry, or None for never."""

    def __init__(self) -> None:
        days = {"7": "In 7 days", "30": "In 30 days", "90": "In 90 days", "365": "In a year", "": "Never"}
        super().__init__(label="Expires", choices=days, initial="90", required=False)

    def clean(self, value: Any) -> datetime | None:
        days = super().clean(value)
        return timezone.now() + timedelta(days=int(days)) if days else None
