"""The addresses that a token can be asked for: a tenant's MCP endpoints, and nothing wider."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from django.conf import settings

SCOPE = "mcp"  # the only one: the member's role and policy decide the rest
ENDPOINT = r"/t/(?P<tenant>[\w-]+)/(?P<transport>mcp/?|sse/?)"
MESSAGES = r"/messages(?:/(?P<node>[0-9a-f]{32}))?$"  # of HTTP+SSE. In a cluster, it ends in a node's id
METADATA_PATH = "/.well-known/oauth-protected-resource"


def issuer() -> str:
    return settings.CODEMODE_PUBLIC_URL


def _origins() -> list[str]:
    """A server on loopback answers to two names, and clients insist on the one that they were given."""
    local = re.fullmatch(r"http://(?:127\.0\.0\.1|localhost)(:\d+)?", issuer())
    return [f"http://{name}{local[1] or ''}" for name in ("127.0.0.1", "localhost")] if local else [issuer()]


def origin_for(host: str) -> str:
    return f"http://{host}" if f"http://{host}" in _origins() else issuer()


def tenant_named_by(resources: Sequence[str]) -> str | None:
    """None unless they are all endpoints of one tenant."""
    pattern = f"(?i:{'|'.join(map(re.escape, _origins()))}){ENDPOINT}"
    slugs = {found["tenant"] if (found := re.fullmatch(pattern, resource)) else None for resource in resources}
    return slugs.pop() if len(slugs) == 1 else None


def challenge(host: str, path: str, *, had_token: bool) -> str:
    """The WWW-Authenticate header of a 401."""
    endpoint = quote(re.sub(MESSAGES, "/sse", path))
    error = 'error="invalid_token", ' if had_token else ""
    return f'Bearer {error}resource_metadata="{origin_for(host)}{METADATA_PATH}{endpoint}", scope="{SCOPE}"'
