"""The older HTTP+SSE transport: one stream brings every answer, and names the address to post to."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any
from urllib.parse import urljoin

import msgspec

from tenants.sources.base import CallError
from tenants.sources.egress import GuardedClient
from tenants.sources.mcp.events import read_events
from tenants.sources.mcp.streamable import MAX_REFUSAL_BYTES, Refused
from tenants.sources.mcp.transport import SessionLost, SharedStreamTransport
from tenants.tasks import spawn


class SseTransport(SharedStreamTransport):
    def __init__(self, source: str, client: GuardedClient, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(source)
        self._client = client
        self._headers = headers
        self._endpoint: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._reading = spawn(self._read(url))

    async def is_offered(self) -> bool:
        return await asyncio.shield(self._endpoint) is not None

    async def notify(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        endpoint = self._endpoint.result()
        assert endpoint
        sent = {**self._headers, **headers, "Content-Type": "application/json"}
        async with self._client.request("POST", endpoint, sent, msgspec.json.encode(message)) as response:
            if response.status == 404 and self.is_open:
                await self.close()
                raise SessionLost
            body = await response.content.read(MAX_REFUSAL_BYTES)
            if response.status >= 300:
                raise Refused(self.source, response, body)

    async def close(self) -> None:
        self._reading.cancel()
        self._end("its connection was closed")

    async def _read(self, url: str) -> None:
        try:
            async with (
                self._client.request("GET", url, {**self._headers, "Accept": "text/event-stream"}) as response,
                aclosing(self._client.chunks(response, None)) as chunks,
            ):
                async for name, data in read_events(chunks):
                    if name == b"endpoint" and not self._endpoint.done():
                        self._endpoint.set_result(urljoin(url, data.decode(errors="replace").strip()))
                    elif name == b"message":
                        self._take(data)
        except CallError:
            pass  # every request under way is told below
        finally:
            if not self._endpoint.done():
                self._endpoint.set_result(None)
            self._end("its event stream ended")
