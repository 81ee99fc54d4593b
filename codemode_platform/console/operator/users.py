from functools import cached_property
from typing import Any

from axes.utils import reset as end_lockouts
from django import forms
from django.contrib import messages
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.db.models import Prefetch, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from codemode_platform.console.forms import FormPage
from codemode_platform.console.pages import ListPage
from tenants.models import Member
from tenants.scoping import every_tenant
from tenants.services.users import save_user


class UserForm(forms.ModelForm[User]):
    new_password = forms.CharField(
        required=False,
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Empty keeps the old one. A new one signs the user out everywhere.",
    )

    class Meta:
        model = User
        fields = ["is_active", "is_superuser"]
        labels = {"is_superuser": "Operator"}
        help_texts = {
            "is_active": "A user who is not active cannot sign in or run scripts.",
            "is_superuser": "An operator sees and changes every tenant, and can run programs on the host.",
        }


class Users(ListPage):
    title = "Users"
    template_name = "console/operator/users.html"
    searched = ("username",)

    def rows(self) -> QuerySet[User]:
        with every_tenant():  # the operator's page
            memberships = Prefetch("member_set", Member.objects.select_related("tenant"), to_attr="memberships")
        return User.objects.order_by("username").prefetch_related(memberships)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        with every_tenant():
            return context | {"users": list(context["rows"])}


class AddUser(FormPage):
    title = "New user"
    form_class = UserCreationForm
    button = "Create user"

    def save(self, form: UserCreationForm[User]) -> HttpResponse:
        save_user(self.caller, user := form.save(commit=False))
        messages.success(self.request, f"Created {user}. Add them to a tenant on its Members page.")
        return redirect("users")


class ChangeUser(FormPage):
    form_class = UserForm

    @cached_property
    def account(self) -> User:
        return get_object_or_404(User, pk=self.kwargs["id"])

    def get_title(self) -> str:
        return f"User {self.account}"

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"instance": self.account}

    def save(self, form: UserForm) -> HttpResponse:
        if password := form.cleaned_data["new_password"]:
            self.account.set_password(password)
        save_user(self.caller, self.account)
        end_lockouts(username=self.account.username)
        messages.success(self.request, f"Saved {self.account}.")
        return redirect("users")
