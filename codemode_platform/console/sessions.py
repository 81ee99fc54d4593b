"""Who is signed in, for code that Django's middleware does not reach."""

from collections.abc import Mapping

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest

from tenants.callers import Caller
from tenants.identity import caller_for_user


def caller_for_cookies(cookies: Mapping[str, str], slug: str | None) -> Caller | None:
    request = HttpRequest()
    request.session = SessionStore(cookies.get(settings.SESSION_COOKIE_NAME))
    user = get_user(request)
    return caller_for_user(user, slug) if isinstance(user, User) else None
