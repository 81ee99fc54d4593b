from typing import Any

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.db import transaction
from django.forms import Form
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.generic import FormView

from codemode_platform.console.forms import show_errors
from codemode_platform.console.pages import SignedInPage
from codemode_platform.console.site import site
from codemode_platform.oauth.popups import keeps_opener
from tenants.identity import tenants_of
from tenants.services.members import accept_invitation, find_invitation
from tenants.services.users import note_new_password

PASSWORD_BACKEND = "django.contrib.auth.backends.ModelBackend"


class Home(SignedInPage):
    def get(self, request: HttpRequest) -> HttpResponse:
        tenants = tenants_of(self.user)[:2]
        return redirect("overview", tenants[0].slug) if len(tenants) == 1 else redirect("tenants")


@method_decorator(keeps_opener, "dispatch")
class SignIn(LoginView):
    template_name = "console/accounts/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**site.each_context(self.request), **super().get_context_data(**kwargs), "title": "Sign in"}


class ChangePassword(SignedInPage, FormView[PasswordChangeForm]):
    title = "Change password"
    template_name = "console/form.html"
    form_class = PasswordChangeForm
    button = "Change password"

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"user": self.user}

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        update_session_auth_hash(self.request, form.save())
        note_new_password(self.user)
        messages.success(self.request, "Your password is changed.")
        return redirect("admin:index")


@method_decorator(never_cache, "dispatch")
class Join(FormView[Any]):
    """Follows an invitation, as the user who is signed in or as a new one."""

    template_name = "console/accounts/join.html"

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.invitation = find_invitation(kwargs["secret"])
        if self.invitation is None:
            return notice(request, 404, "No such invitation", "This link has been used, was withdrawn or has expired.")
        return super().dispatch(request, *args, **kwargs)

    def get_form_class(self) -> type[Any]:
        return Form if self.request.user.is_authenticated else UserCreationForm

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**site.each_context(self.request), **super().get_context_data(**kwargs), "title": "Join"}

    def form_valid(self, form: Any) -> HttpResponse:
        # Hashing a password is slow, so it comes before the transaction.
        user = self.request.user if isinstance(self.request.user, User) else form.save(commit=False)
        try:
            with transaction.atomic():
                user.save()
                member = accept_invitation(user, self.kwargs["secret"])
        except ValidationError as error:
            show_errors(form, error)
            return self.form_invalid(form)
        if not self.request.user.is_authenticated:
            login(self.request, user, PASSWORD_BACKEND)
        return redirect("overview", member.tenant.slug)


def notice(request: HttpRequest, status: int, title: str, text: str) -> HttpResponse:
    context = {**site.each_context(request), "title": title, "text": text}
    return render(request, "console/accounts/notice.html", context, status=status)


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    return notice(request, 429, "Too many attempts", "Wait a quarter of an hour, or ask the operator.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return notice(request, 403, "Not allowed", str(exception) or "Your role does not allow this.")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return notice(request, 403, "This form is out of date", f"Go back, reload the page and try again. {reason}")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return notice(request, 404, "Not found", "There is nothing at this address, or it is not yours to see.")
