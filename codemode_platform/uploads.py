"""Decides, from a request's head alone, whether its body may be read into memory."""

import re
from collections import Counter
from typing import NamedTuple

from django.http import parse_cookie

from codemode_platform.console.sessions import caller_for_cookies
from tenants.callers import Power, bearer_secret
from tenants.identity import caller_for_key
from tenants.models import ClientToken
from tenants.sources.base import MAX_DOCUMENT_BYTES

SMALL_BODY_BYTES = 64 * 2**10  # needs no room
MAX_UPLOAD_BYTES = MAX_DOCUMENT_BYTES + 2**20  # with the rest of the form
UPLOAD_PATH = re.compile(r"/(?:console/t|api/v1/tenants)/([\w-]+)/sources/")
_TENANT_PATH = re.compile(r"/(?:t|console/t|api/v1/tenants)/([\w-]+)/")


class Room:
    """Memory for bodies, each held from its head until its reply. No holder takes more than it leaves."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._held: Counter[str] = Counter()

    def take(self, holder: str, size: int) -> bool:
        if self._held[holder] + size > self._free - size:
            return False
        self._held[holder] += size
        self._free -= size
        return True

    def give_back(self, holder: str, size: int) -> None:
        self._held -= {holder: size}
        self._free += size


# Nobody is looked up while the first has room. So strangers can fill it, and only it.
ROOM_FOR_ANYONE = Room(64 * 2**20)  # they count as one holder, who gets half
ROOM_FOR_TENANTS = Room(512 * 2**20)


class Sender(NamedTuple):
    tenant: str
    is_admin: bool


def identify(path: str, authorization: str, cookies: str) -> Sender | None:
    """None for a stranger. This lets nobody in: the application checks the credentials again."""
    slug = found[1] if (found := _TENANT_PATH.match(path)) else None
    if secret := bearer_secret(authorization):
        if slug and ClientToken.is_worth_looking_up(slug, secret):
            return Sender(slug, is_admin=False)
        caller = caller_for_key(secret, slug)
    else:
        caller = caller_for_cookies(parse_cookie(cookies), slug)
    return Sender(caller.tenant, caller.can(Power.ADMINISTER)) if caller else None
