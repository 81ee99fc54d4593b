"""Pages that change something. The rules are the services', and these only show what a service refused."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.generic import FormView

from codemode_platform.console.pages import Page
from tenants.services.fields import by_field


def model_field(model: type[Model], name: str, **options: Any) -> Any:
    return model._meta.get_field(name).formfield(**options)  # type: ignore[union-attr]


def show_errors(form: forms.BaseForm, error: ValidationError) -> None:
    for name, problems in by_field(error).items():
        for problem in problems:
            if name in form.fields:
                form.add_error(name, problem)
            else:
                form.add_error(None, problem if name == NON_FIELD_ERRORS else f"{name}: {problem}")


class FormPage(Page, FormView[Any]):
    template_name = "console/form.html"
    button = "Save"

    def save(self, form: Any) -> HttpResponse:
        raise NotImplementedError

    def form_valid(self, form: Any) -> HttpResponse:
        try:
            return self.save(form)
        except ValidationError as error:
            show_errors(form, error)
            return self.form_invalid(form)


class Action(Page):
    """A button's POST, after which the browser goes back to a page."""

    def act(self) -> str:
        """Returns what to tell the user."""
        raise NotImplementedError

    def next_url(self) -> str:
        raise NotImplementedError

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            messages.success(request, self.act())
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
        return redirect(self.next_url())
