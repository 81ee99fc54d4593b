from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.urls import reverse

from codemode_platform.console.access.fields import LifetimeField
from codemode_platform.console.forms import Action, FormPage
from codemode_platform.console.pages import ListPage
from tenants.models import OperatorKey
from tenants.services.keys import create_operator_key, revoke


class OperatorKeyForm(forms.Form):
    name = forms.CharField(required=False, help_text="The log of changes shows this name.")
    expires_at = LifetimeField()


class OperatorKeys(ListPage):
    title = "Operator keys"
    template_name = "console/operator/keys.html"
    searched = ("name", "prefix")

    def rows(self) -> QuerySet[OperatorKey]:
        return OperatorKey.objects.order_by("-id")


class AddOperatorKey(FormPage):
    title = "New operator key"
    form_class = OperatorKeyForm
    button = "Create key"

    def save(self, form: OperatorKeyForm) -> HttpResponse:
        secret = create_operator_key(self.caller, **form.cleaned_data)
        context = self.get_context_data(secret=secret, back=reverse("operator-keys"))
        return TemplateResponse(self.request, "console/access/secret.html", context)


class RevokeOperatorKey(Action):
    def act(self) -> str:
        revoke(self.caller, key := get_object_or_404(OperatorKey, pk=self.kwargs["id"]))
        return f"Revoked key {key}."

    def next_url(self) -> str:
        return reverse("operator-keys")
