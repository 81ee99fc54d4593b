"""Carries the SDK's own requests, which it makes with httpx2, through the egress guard."""

from contextlib import aclosing

import httpx2
from mcp.client.oauth import OAuthUnavailableError
from yarl import URL

from tenants.sources.base import CallError
from tenants.sources.config import HEADERS_OF_THE_TRANSPORT, SourceSpec
from tenants.sources.egress import GuardedClient
from tenants.sources.http import Response

MAX_BODY_BYTES = 256 * 2**10
_NOT_SENT = {*HEADERS_OF_THE_TRANSPORT, "user-agent"}


class GuardedTransport(httpx2.AsyncBaseTransport):
    """The SDK gives each request 30 s, and follows a redirect only within its origin."""

    def __init__(self, spec: SourceSpec) -> None:
        self._spec = spec

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, body = URL(str(request.url), encoded=True), await request.aread()
        headers = {name: value for name, value in request.headers.items() if name not in _NOT_SENT}
        client = GuardedClient(self._spec.name, str(url), self._spec.egress_allow)
        try:
            async with client.request(request.method, url, headers, body or None, follow=False) as response:
                # Any encoding has been undone.
                kept = [header for header in response.raw_headers if header[0].lower() != b"content-encoding"]
                return httpx2.Response(response.status, headers=kept, content=await _opening(client, response))
        except CallError as error:
            raise OAuthUnavailableError(error.message.partition(": ")[2]) from None
        finally:
            await client.close()


async def _opening(client: GuardedClient, response: Response) -> bytes:
    """Cut rather than refused: many hosts answer an unknown address with a large page, and discovery goes on."""
    body = b""
    if response.content_type != "text/event-stream":  # which is no answer to OAuth, and may never end
        async with aclosing(client.chunks(response, None)) as chunks:
            async for chunk in chunks:
                if len(body := body + chunk) >= MAX_BODY_BYTES:
                    break
    return body[:MAX_BODY_BYTES]
