"""The page on which a member allows a client."""

import re
from typing import Any
from urllib.parse import urlsplit

from csp.decorators import csp_replace
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from oauth2_provider.cimd import is_cimd_client_id
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.http import OAuth2ResponseRedirect
from oauth2_provider.views.base import BaseAuthorizationView
from oauthlib.common import add_params_to_uri

from codemode_platform.console.site import site
from codemode_platform.oauth.clients import ClientRefused
from codemode_platform.oauth.documents import load_document
from codemode_platform.oauth.popups import keeps_opener
from codemode_platform.oauth.redirects import destination
from codemode_platform.oauth.resources import SCOPE, issuer, tenant_named_by
from tenants.identity import membership
from tenants.models import Member, Tenant


# Chromium holds every redirect that follows a form to `form-action`, the client's own further ones included.
@method_decorator([keeps_opener, never_cache, csp_replace({"form-action": None})], "dispatch")
class Consent(BaseAuthorizationView):
    """The form posts to the same address, which is validated afresh, so nothing rests on hidden fields.

    Anyone can register a redirect, so only a person's click ever follows one. An error is shown, with a link.
    """

    asked: dict[str, Any] = {}  # once the client and its redirect are known to be valid

    def get(self, request: HttpRequest) -> HttpResponse:
        if refusal := self._validate(request):
            return refusal
        slug = tenant_named_by(request.GET.getlist("resource"))
        if slug is None:
            problem = f"The client must name one tenant's endpoint as its resource, such as {issuer()}/t/NAME/mcp."
            return self._refuse(problem, "invalid_target")
        member = membership(request.user, slug)  # type: ignore[arg-type]
        if member is None:
            may_join = request.user.is_superuser and Tenant.objects.filter(slug=slug).exists()
            problem = f"You are signed in as {request.user}, who is no member of {slug}."
            return self._refuse(problem, "access_denied", 403, slug=slug, may_join=may_join)
        return self._decide(request, member) if request.method == "POST" else self._ask(member)

    post = get

    def _validate(self, request: HttpRequest) -> HttpResponse | None:
        try:
            # Here alone, so that nobody who has not signed in can make this server fetch anything.
            if is_cimd_client_id(client_id := request.GET.get("client_id", "")):
                load_document(client_id)
            _, self.asked = self.validate_authorization_request(request)
        except ClientRefused as refusal:
            return self._refuse(f"The client's metadata document cannot be used. {refusal}")
        except ValueError:
            return self._refuse("The request is not validly encoded.")
        except OAuthToolkitError as failure:
            error = failure.oauthlib_error
            if isinstance(failure, FatalClientError):
                return self._refuse(f"{error.description} Remove this server from the client, and add it again.")
            self.asked = {"redirect_uri": error.redirect_uri, "state": error.state}
            return self._refuse(error.description or "The response_type must be code.", error.error)
        method, challenge = self.asked["code_challenge_method"], self.asked["code_challenge"]
        if method != "S256" or not re.fullmatch(r"[\w-]{43}", challenge, re.ASCII):
            return self._refuse("The client must use PKCE, with an S256 code challenge.", "invalid_request")
        return None

    def _ask(self, member: Member) -> HttpResponse:
        client = self.asked["request"].client
        publisher = urlsplit(client.client_id).hostname
        return self._page("consent", 200, title="Allow a client", member=member, client=client, publisher=publisher)

    def _decide(self, request: HttpRequest, member: Member) -> HttpResponse:
        if "allow" not in request.POST:
            address = self._error_address("access_denied", "The user declined.")
        else:
            credentials = {**self.asked, "member": member, "response_mode": "query"}
            try:
                address, *_ = self.create_authorization_response(request, SCOPE, credentials, allow=True)
            except ValidationError as error:
                return self._refuse(error.messages[0], "access_denied")
            address = add_params_to_uri(address, [("iss", issuer())])
        response: HttpResponse = OAuth2ResponseRedirect(address, [urlsplit(address).scheme])
        return response

    def _error_address(self, error: str, description: str) -> str:
        fields = {"error": error, "error_description": description, "state": self.asked["state"], "iss": issuer()}
        return str(add_params_to_uri(self.asked["redirect_uri"], [pair for pair in fields.items() if pair[1]]))

    def _refuse(self, problem: str, error: str = "", status: int = 400, **context: Any) -> HttpResponse:
        told = "The user cannot allow this." if error == "access_denied" else problem  # a stranger learns no name
        back = error and self._error_address(error, told)
        return self._page("refusal", status, title="This client cannot connect", problem=problem, back=back, **context)

    def _page(self, name: str, status: int, **context: Any) -> HttpResponse:
        if uri := self.asked.get("redirect_uri"):
            context |= {"redirect_uri": uri, "destination": destination(uri)}
        context = site.each_context(self.request) | context
        return render(self.request, f"console/oauth/{name}.html", context, status=status)
