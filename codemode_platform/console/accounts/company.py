"""Signing in through the company's OpenID Connect provider."""

from functools import cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.views import RedirectURLMixin
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.views import View

from codemode_platform.console.accounts.views import PASSWORD_BACKEND, notice
from tenants.services.users import user_for_identity

SESSION_S = 12 * 3600  # after which the provider is asked again whether this person still works there
_NEXT = "after_sign_in"


@cache
def _provider() -> Any:
    """The operator names it, so the egress guard does not apply."""
    oidc = settings.CODEMODE_OIDC
    return OAuth().register(
        "company",
        client_id=oidc["client_id"],
        client_secret=oidc["client_secret"],
        server_metadata_url=f"{oidc['issuer'].rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256", "default_timeout": 10},
    )


class _Step(View):
    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not settings.CODEMODE_OIDC:
            return redirect("admin:login")
        try:
            return super().dispatch(request, *args, **kwargs)
        except AuthlibBaseError as error:
            return notice(request, 400, "Sign-in failed", f"Start again. The cause: {str(error)[:300]}")
        except (OSError, ValueError) as error:
            return notice(
                request, 502, "Sign-in failed", f"The provider gave no usable answer: {type(error).__name__}."
            )


class Begin(RedirectURLMixin, _Step):
    next_page = "admin:index"

    def get(self, request: HttpRequest) -> HttpResponse:
        request.session[_NEXT] = self.get_success_url()
        callback = settings.CODEMODE_PUBLIC_URL + reverse("company-callback")
        response: HttpResponse = _provider().authorize_redirect(request, callback)
        return response


class Finish(_Step):
    def get(self, request: HttpRequest) -> HttpResponse:
        claims = _provider().authorize_access_token(request).get("userinfo")
        if not claims:
            return notice(request, 502, "Sign-in failed", "The provider sent no ID token.")
        email = claims.get("email") if claims.get("email_verified") is True else None
        user = user_for_identity(
            claims["iss"], claims["sub"], email or claims.get("preferred_username") or claims["sub"]
        )
        if not user.is_active:
            return notice(request, 403, "Not allowed", "The operator has deactivated this account.")
        following = request.session.pop(_NEXT, "admin:index")
        login(request, user, PASSWORD_BACKEND)
        request.session.set_expiry(SESSION_S)
        return redirect(following)
