"""Lets a request through to MCP. Django's middleware does not run on these routes."""

from collections import Counter
from functools import lru_cache

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import DatabaseError
from django.http.request import split_domain_port, validate_host
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from codemode_platform.gateway.spans import note_arrival
from codemode_platform.oauth.resources import challenge
from sandbox.executor import Executor
from sandbox.turns import BYTE_COST_S, REQUEST_COST_S
from tenants.callers import KEY_REFUSED, bearer_secret

CALLER = "codemode.caller"  # in the ASGI scope

refusals: Counter[int] = Counter()  # by status, until the metrics take them


class Guard:
    def __init__(self, executor: Executor, inner: ASGIApp) -> None:
        self._registry = executor.registry
        self._turns = executor.turns
        self._pools = executor.pools
        self._inner = inner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        note_arrival(scope)
        await (await self._refusal(scope) or self._inner)(scope, receive, send)

    async def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin", b"").decode("latin-1")
        # Together these stop a web page from reaching the server through its visitor's browser.
        if not _is_ours(host):
            return refusal(421, "This server does not answer to that Host. The operator can set CODEMODE_PUBLIC_URL.")
        if origin and origin.lower() not in (settings.CODEMODE_PUBLIC_URL, f"http://{host.lower()}"):
            return refusal(403, "Requests from that Origin are not allowed.")
        secret = bearer_secret(headers.get(b"authorization", b"").decode("latin-1"))
        try:
            caller = secret and await self._registry.authenticate(scope["url_route"]["kwargs"]["tenant"], secret)
        except PermissionDenied as error:
            return refusal(403, str(error))
        except DatabaseError:
            return refusal(503, "The database is unavailable. Retry shortly.", {"Retry-After": "1"})
        if not caller:
            header = challenge(host, scope["path"], had_token=bool(secret))
            return refusal(401, f"{KEY_REFUSED} A member can sign in with OAuth instead.", {"WWW-Authenticate": header})
        scope[CALLER] = caller
        if headers.get(b"mcp-name", b"execute") == b"execute":  # older revisions do not say
            self._pools.expect_script(caller.tenant_id, caller.id)
        await self._turns.take(caller.tenant_id, REQUEST_COST_S + int(headers.get(b"content-length", 0)) * BYTE_COST_S)
        return None


@lru_cache(maxsize=64)
def _is_ours(host: str) -> bool:
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    refusals[status] += 1
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": message}}, status, headers)
