"""Signing in through the company's OpenID Connect provider."""

from copy import copy
from datetime import timedelta
from functools import cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.views import RedirectURLMixin
from django.contrib.sessions.backends.signed_cookies import SessionStore
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.decorators import method_decorator
from django.views import View

from codemode_platform.console.accounts.views import PASSWORD_BACKEND, notice
from codemode_platform.oauth.popups import keeps_opener
from tenants.services.users import user_for_identity

SESSION_LIFE = timedelta(hours=12)  # after which the provider is asked again whether this person still works there
_COOKIE = "company_sign_in"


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


def _with_attempt(request: HttpRequest, cookie: str | None = None) -> HttpRequest:
    """Authlib keeps an attempt in the session. This one is a signed cookie, so that strangers add no rows."""
    attempt = copy(request)
    attempt.session = SessionStore(cookie)
    return attempt


@method_decorator(keeps_opener, "dispatch")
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
        attempt = _with_attempt(request)
        attempt.session["next"] = self.get_success_url()
        callback = settings.CODEMODE_PUBLIC_URL + reverse("company-callback")
        response: HttpResponse = _provider().authorize_redirect(attempt, callback)
        attempt.session.save()
        cookie, secure = str(attempt.session.session_key), settings.SESSION_COOKIE_SECURE
        response.set_cookie(_COOKIE, cookie, secure=secure, httponly=True, samesite="Lax")
        return response


class Finish(_Step):
    def get(self, request: HttpRequest) -> HttpResponse:
        attempt = _with_attempt(request, request.COOKIES.get(_COOKIE))
        claims = _provider().authorize_access_token(attempt).get("userinfo")
        if not claims:
            return notice(request, 502, "Sign-in failed", "The provider sent no ID token.")
        email = claims.get("email") if claims.get("email_verified") is True else None
        user = user_for_identity(
            claims["iss"], claims["sub"], email or claims.get("preferred_username") or claims["sub"]
        )
        if not user.is_active:
            return notice(request, 403, "Not allowed", "The operator has deactivated this account.")
        login(request, user, PASSWORD_BACKEND)
        request.session.set_expiry(SESSION_LIFE)  # a number of seconds would start again at each write
        response = redirect(attempt.session["next"])
        response.delete_cookie(_COOKIE)
        return response
