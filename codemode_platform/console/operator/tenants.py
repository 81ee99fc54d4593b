from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect

from codemode_platform.console.forms import Action, FormPage, model_field
from codemode_platform.console.pages import Listing, SignedInPage
from tenants.identity import tenants_of
from tenants.models import Tenant
from tenants.services import tenants


class NewTenantForm(forms.Form):
    slug = model_field(Tenant, "slug")


class LimitsForm(forms.Form):
    worker_pool_size = model_field(Tenant, "worker_pool_size")
    max_concurrent_executions = model_field(Tenant, "max_concurrent_executions")
    retention_days = model_field(Tenant, "retention_days")
    egress_allow = forms.CharField(
        label="Allowed private addresses",
        required=False,
        widget=forms.Textarea({"rows": 3, "placeholder": "10.20.0.0/16"}),
        help_text="Private networks and hosts that this tenant's sources may reach, one a line.",
    )

    def clean_egress_allow(self) -> list[str]:
        return str(self.cleaned_data["egress_allow"]).replace(",", " ").split()


class DeletionForm(forms.Form):
    name = forms.CharField(
        label="Type the tenant's name",
        help_text="Its sources, policies, keys, members and whole history are deleted. This cannot be undone.",
    )


class Tenants(SignedInPage, Listing):
    """A member's own tenants, or for the operator all of them."""

    title = "Tenants"
    template_name = "console/operator/tenants.html"
    searched = ("slug",)

    def rows(self) -> QuerySet[Tenant]:
        rows = tenants_of(self.user).order_by("slug")
        if not self.user.is_superuser:
            return rows
        failing = Q(source__enabled=True) & ~Q(source__problem="")
        return rows.annotate(sources=Count("source"), failing=Count("source", filter=failing))


class AddTenant(FormPage):
    title = "New tenant"
    form_class = NewTenantForm
    button = "Create tenant"

    def save(self, form: NewTenantForm) -> HttpResponse:
        return redirect("overview", tenants.create_tenant(self.caller, form.cleaned_data).slug)


class ChangeTenant(FormPage):
    title = "Limits"
    template_name = "console/operator/limits.html"
    form_class = LimitsForm

    def get_initial(self) -> dict[str, Any]:
        limits = {name: getattr(self.tenant, name) for name in Tenant.LIMITS}
        return limits | {"egress_allow": "\n".join(self.tenant.egress_allow)}

    def save(self, form: LimitsForm) -> HttpResponse:
        tenants.change_tenant(self.caller, self.tenant, form.cleaned_data)
        messages.success(self.request, "Saved the limits.")
        return redirect(self.url("tenant"))


class Suspend(Action):
    def act(self) -> str:
        suspended = self.request.POST.get("suspended") == "yes"
        tenants.change_tenant(self.caller, self.tenant, {"suspended": suspended})
        return f"{self.tenant} is {'suspended' if suspended else 'running again'}."

    def next_url(self) -> str:
        return self.url("tenant")


class DeleteTenant(FormPage):
    title = "Delete this tenant"
    form_class = DeletionForm
    button = "Delete for good"

    def save(self, form: DeletionForm) -> HttpResponse:
        if form.cleaned_data["name"] != self.tenant.slug:
            raise ValidationError(f"name: This tenant is called {self.tenant}.")
        tenants.delete_tenant(self.caller, self.tenant)
        messages.success(self.request, f"Deleted {self.caller.tenant}.")
        return redirect("tenants")
