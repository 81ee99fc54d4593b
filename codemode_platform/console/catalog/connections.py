"""People's accounts at sources that use OAuth."""

from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.generic import TemplateView

from codemode_platform.console.forms import Action
from codemode_platform.console.pages import Page
from tenants.callers import Power
from tenants.encryption import DecryptionError
from tenants.models import Source, SourceAccount
from tenants.services.connections import disconnect, finish_connecting, redirect_uri, start_connecting, token_recipients
from tenants.services.sources import sync_now
from tenants.sources.oauth.accounts import connected, syncing_account


class Row(NamedTuple):
    source: Source
    account: SourceAccount | None

    @classmethod
    def of(cls, page: Page, source: Source) -> "Row":
        """With the account that this person's calls go through."""
        user = page.user if source.oauth_account == "member" else None
        return cls(source, connected().filter(source=source, user=user).first())


def oauth_details(page: Page, source: Source) -> dict[str, Any] | None:
    """For the source's own page."""
    if source.oauth_account not in ("shared", "member"):
        return None
    try:
        syncing = syncing_account(source.spec())
    except DecryptionError:
        return None
    return {
        "row": Row.of(page, source),
        "syncing": syncing,
        "count": connected().filter(source=source).count(),
        "redirect_uri": source.config["oauth"].get("client_id") and redirect_uri(page.caller, source),
    }


class Connections(Page, TemplateView):
    title = "Connections"
    power = Power.USE
    template_name = "console/catalog/connections.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        rows = [Row.of(self, source) for source in Source.objects.all() if source.oauth_account == "member"]
        return super().get_context_data(rows=[row for row in rows if row.source.enabled or row.account])


class ConnectionPage(Page):
    power = Power.USE  # the services keep a shared account to admins

    @cached_property
    def source(self) -> Source:
        return get_object_or_404(Source, name=self.kwargs["name"])

    @property
    def session(self) -> str:
        return str(self.request.session.session_key)

    def next_url(self) -> str:
        is_shared = self.source.oauth_account == "shared"
        return self.url("source", self.source.name) if is_shared else self.url("connections")


class Connect(ConnectionPage, TemplateView):
    """A failed call links here. Whoever opens it can only ever connect an account for themselves."""

    template_name = "console/catalog/connect.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        row = Row.of(self, self.source)
        return super().get_context_data(title=f"Connect {self.source.name}", row=row, back=self.next_url(), **kwargs)

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        self._refuse_others_link()
        return super().get(request) if self.source.oauth_account == "member" else redirect(self.next_url())

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        self._refuse_others_link()
        try:
            address = start_connecting(self.caller, self.source, self.session)
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
            return redirect(self.next_url())
        sites = " and ".join(token_recipients(self.source))
        messages.warning(request, f"Continue only if you trust {sites} with the account that you sign in to.")
        # A link, since `form-action` blocks a redirect to another host. It also shows people where they are sent.
        return self.render_to_response(self.get_context_data(address=address, host=urlsplit(address).netloc))

    def _refuse_others_link(self) -> None:
        if self.request.GET.get("user", str(self.user.pk)) != str(self.user.pk):
            raise PermissionDenied("This link is for someone else. Your own accounts are under Connections.")


class Callback(ConnectionPage):
    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            lists_tools = finish_connecting(self.caller, self.source, self.session, request.build_absolute_uri())
            messages.success(request, f"Connected {self.source.name}.")
            if lists_tools and self.source.enabled:
                for warning in sync_now(self.caller, self.source).warnings:
                    messages.warning(request, warning)
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
        return redirect(self.next_url())


class Disconnect(ConnectionPage, Action):
    def act(self) -> str:
        if disconnect(self.caller, self.source):
            return f"Disconnected {self.source.name}, and its provider has revoked the access."
        return (
            f"Disconnected {self.source.name}. Its provider did not confirm revoking the access: you can do so there."
        )
