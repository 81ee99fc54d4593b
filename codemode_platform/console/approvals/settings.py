from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect

from codemode_platform.console.forms import FormPage, model_field
from tenants.callers import Power
from tenants.models import ApprovalSettings
from tenants.services.governance import MIN_WEBHOOK_SECRET_CHARS, save_approval_settings


class SettingsForm(forms.Form):
    expire_after_minutes = model_field(ApprovalSettings, "expire_after_minutes", label="Expire after (minutes)")
    url = forms.CharField(
        label="Webhook URL",
        required=False,
        widget=forms.TextInput({"placeholder": "https://", "autocomplete": "off"}),
        help_text="Each request is announced there, without its arguments. Only the host is shown again.",
    )
    secret = forms.CharField(
        label="Signing secret",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=f"At least {MIN_WEBHOOK_SECRET_CHARS} characters. It is never shown again.",
    )
    remove = forms.BooleanField(label="Remove the webhook", required=False)

    def values(self) -> dict[str, Any]:
        sent = self.cleaned_data
        values = {"expire_after_minutes": sent["expire_after_minutes"]}
        if sent["remove"] and sent["url"]:
            raise ValidationError("remove: Either give a new webhook or remove it.")
        if sent["secret"] and not sent["url"] and not sent["remove"]:
            raise ValidationError("url: Give the URL along with a new secret.")
        if sent["url"] or sent["remove"]:
            values["webhook"] = {"url": sent["url"], "secret": sent["secret"]}
        return values


class Settings(FormPage):
    power = Power.ADMINISTER
    title = "Approval settings"
    template_name = "console/approvals/settings.html"
    form_class = SettingsForm

    @cached_property
    def stored(self) -> ApprovalSettings:
        return ApprovalSettings.of(self.caller.tenant_id)

    def get_initial(self) -> dict[str, Any]:
        return {"expire_after_minutes": self.stored.expire_after_minutes}

    def save(self, form: SettingsForm) -> HttpResponse:
        try:
            save_approval_settings(self.caller, form.values())
        except ValidationError as error:
            raise ValidationError([message.removeprefix("webhook.") for message in error.messages]) from None
        messages.success(self.request, "Saved. Requests that are already waiting keep their expiry.")
        return redirect(self.url("approval-settings"))
