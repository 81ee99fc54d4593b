"""What a client's program calls. None of it uses cookies, so any web page may."""

from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.csrf import csrf_exempt
from oauth2_provider import views as toolkit
from oauthlib.oauth2 import OAuth2Error

from codemode_platform.oauth import clients
from codemode_platform.oauth.resources import SCOPE, issuer, origin_for
from codemode_platform.proxies import client_address

CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, *",  # the wildcard leaves that one out
}


@method_decorator(csrf_exempt, "dispatch")
class Endpoint(View):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        request.encoding = "utf-8"  # Java's clients label their ASCII forms ISO-8859-1, which Django refuses
        try:
            response = super().dispatch(request, *args, **kwargs)
        except OAuth2Error as error:
            response = _error(error.error, error.description, error.status_code)
        except ValueError:  # oauthlib's answer to a query that it cannot decode
            response = _error("invalid_request", "The request is not validly encoded.", 400)
        for name, value in CORS.items():
            response[name] = value
        add_never_cache_headers(response)
        return response


class ResourceMetadata(Endpoint):
    """RFC 9728. It answers for any name, so that an outsider cannot tell which tenants exist."""

    def get(self, request: HttpRequest, tenant: str, transport: str) -> HttpResponse:
        return JsonResponse(
            {
                "resource": f"{origin_for(request.get_host())}/t/{tenant}/{transport}",
                "resource_name": f"Codemode: {tenant}",
                "authorization_servers": [issuer()],
                "scopes_supported": [SCOPE],
                "bearer_methods_supported": ["header"],
            }
        )


class ServerMetadata(Endpoint):
    """RFC 8414. The toolkit's view would take the issuer from the request's Host."""

    def get(self, request: HttpRequest) -> HttpResponse:
        endpoints = ("authorization", "token", "registration", "revocation")
        return JsonResponse(
            {
                "issuer": issuer(),
                **{f"{name}_endpoint": issuer() + reverse(f"oauth-{name}") for name in endpoints},
                "scopes_supported": [SCOPE],
                "response_types_supported": ["code"],
                "response_modes_supported": ["query"],
                "grant_types_supported": clients.GRANT_TYPES,
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
                "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
                "client_id_metadata_document_supported": True,
                "authorization_response_iss_parameter_supported": True,
            }
        )


class Register(Endpoint):
    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            return JsonResponse(clients.register(request.body, client_address(request)), status=201)
        except clients.ClientRefused as refusal:
            return _error(refusal.error, str(refusal), refusal.status)


class Token(Endpoint, toolkit.TokenView):
    def post(self, request: HttpRequest) -> HttpResponse:
        """The toolkit's own would also serve the device flow, and look for the token in its tables."""
        if request.content_type != "application/x-www-form-urlencoded":
            return _error("invalid_request", "Send the body as application/x-www-form-urlencoded.", 400)
        _, headers, body, status = self.create_token_response(request)
        return HttpResponse(body, status=status, headers=headers)


class Revoke(Endpoint, toolkit.RevokeTokenView):
    pass


def _error(error: str, description: str, status: int) -> HttpResponse:
    return JsonResponse({"error": error, "error_description": description}, status=status)
