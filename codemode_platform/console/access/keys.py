from datetime import timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import F, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse

from codemode_platform.console.access.client_configs import client_configs
from codemode_platform.console.access.fields import GrantForm, LifetimeField
from codemode_platform.console.forms import Action, FormPage
from codemode_platform.console.pages import ListPage, Page
from tenants.callers import Power
from tenants.models import Key
from tenants.services import keys


class KeyForm(GrantForm):
    name = forms.CharField(required=False, help_text="Who or what uses it. The history shows this name.")
    expires_at: forms.Field = LifetimeField()

    field_order = ["name"]


class ChangeKeyForm(KeyForm):
    expires_at = forms.DateTimeField(
        label="Expires (UTC)",
        required=False,
        help_text="Empty means never.",
        widget=forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M"),
    )


class RotationForm(forms.Form):
    grace = forms.TypedChoiceField(
        label="The old key stops",
        choices={0: "At once", 1: "In an hour", 24: "In a day", 168: "In a week"},
        initial=1,
        coerce=lambda hours: timedelta(hours=int(hours)),
        help_text="The new key has the same name, role, policy and lifetime.",
    )


class KeyPage(Page):
    power = Power.ADMINISTER

    @cached_property
    def key(self) -> Key:
        return get_object_or_404(Key, pk=self.kwargs["id"])

    def show_once(self, key: Key, secret: str) -> HttpResponse:
        configs = client_configs(f"codemode-{self.caller.tenant}", key.tenant.endpoint, secret)
        context = self.get_context_data(title=f"Key {key}", secret=secret, configs=configs, back=self.url("keys"))
        return TemplateResponse(self.request, "console/access/secret.html", context)


class Keys(KeyPage, ListPage):
    title = "Keys"
    template_name = "console/access/keys.html"
    searched = ("name", "prefix")

    def rows(self) -> QuerySet[Key]:
        return Key.objects.select_related("policy").order_by(F("revoked_at").desc(nulls_first=True), "-id")


class AddKey(KeyPage, FormPage):
    title = "New key"
    form_class = KeyForm
    button = "Create key"

    def save(self, form: KeyForm) -> HttpResponse:
        return self.show_once(*keys.create_key(self.caller, **form.cleaned_data))


class ChangeKey(KeyPage, FormPage):
    form_class = ChangeKeyForm

    def get_title(self) -> str:
        return f"Key {self.key}"

    def get_initial(self) -> dict[str, Any]:
        key = self.key
        return {"name": key.name, "role": key.role, "policy": str(key.policy), "expires_at": key.expires_at}

    def save(self, form: ChangeKeyForm) -> HttpResponse:
        values = form.cleaned_data
        if self.key.expires_at and values["expires_at"] == self.key.expires_at.replace(second=0, microsecond=0):
            del values["expires_at"]  # the form shows only whole minutes
        keys.change_key(self.caller, self.key, values)
        messages.success(self.request, f"Saved key {self.key}.")
        return redirect(self.url("keys"))


class RotateKey(KeyPage, FormPage):
    form_class = RotationForm
    button = "Rotate key"

    def get_title(self) -> str:
        return f"Rotate key {self.key}"

    def save(self, form: RotationForm) -> HttpResponse:
        return self.show_once(*keys.rotate_key(self.caller, self.key, form.cleaned_data["grace"]))


class RevokeKey(KeyPage, Action):
    def act(self) -> str:
        keys.revoke(self.caller, self.key)
        return f"Revoked key {self.key}."

    def next_url(self) -> str:
        return self.url("keys")
