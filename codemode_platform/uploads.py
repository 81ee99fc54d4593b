"""Decides, from its head alone, whether a request may carry an API document, which is larger than any other body."""

import re

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, parse_cookie

from tenants.callers import Power, bearer_secret
from tenants.identity import caller_for_key, caller_for_user
from tenants.sources.base import MAX_DOCUMENT_BYTES

MAX_UPLOAD_BYTES = MAX_DOCUMENT_BYTES + 2**20  # with the rest of the form
UPLOAD_PATH = re.compile(r"/(?:console/t|api/v1/tenants)/([\w-]+)/sources/")


def may_upload(slug: str, authorization: str, cookies: str) -> bool:
    if secret := bearer_secret(authorization):
        caller = caller_for_key(secret, slug)
    else:
        request = HttpRequest()
        request.session = SessionStore(parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME))
        user = get_user(request)
        caller = caller_for_user(user, slug) if isinstance(user, User) else None
    return caller is not None and caller.can(Power.ADMINISTER)
