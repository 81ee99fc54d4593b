"""The Streamable HTTP transport, in both its eras."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import aiohttp
import msgspec

from tenants.sources.base import CallError, unavailable
from tenants.sources.egress import GuardedClient, retry_after_s
from tenants.sources.mcp.events import read_events
from tenants.sources.mcp.messages import MAX_MESSAGE_BYTES, Message, decode_message
from tenants.sources.mcp.transport import SessionLost, Transport

SESSION_HEADER = "Mcp-Session-Id"
MAX_REFUSAL_BYTES = 64 * 2**10
GOODBYE_TIMEOUT_S = 1


class Refused(CallError):
    """The server turned a request down by its HTTP status."""

    def __init__(self, source: str, response: aiohttp.ClientResponse, body: bytes) -> None:
        self.status = status = response.status
        reason = f"it answered HTTP {status}"
        with suppress(msgspec.DecodeError):
            if error := decode_message(body).error:
                reason += f" ({error.message})"
        if status in (401, 403):
            reason += "; an admin should check its credentials"
        in_doubt = status >= 500 and status != 503
        message = unavailable(source, reason).message
        super().__init__("upstream_unavailable", message, in_doubt=in_doubt, retry_after_s=retry_after_s(response))


class StreamableTransport(Transport):
    def __init__(self, source: str, client: GuardedClient, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(source)
        self._client = client
        self._url = url
        self._headers = {**headers, "Accept": "application/json, text/event-stream", "Content-Type": "application/json"}

    async def request(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> Message:
        body = msgspec.json.encode(message)
        async with self._client.request("POST", self._url, {**self._headers, **headers}, body) as response:
            if response.status >= 300:
                raise await self._refusal(response)
            if message["method"] == "initialize" and SESSION_HEADER in response.headers:
                self._headers[SESSION_HEADER] = response.headers[SESSION_HEADER]
            try:
                if not _is_stream(response):
                    return decode_message(await self._client.read(response, MAX_MESSAGE_BYTES))
                answer = await self._read_stream(response, headers, message["id"])
            except (msgspec.DecodeError, RecursionError):
                raise unavailable(self.source, "it does not answer in MCP; check its url", in_doubt=True) from None
        if answer is None:
            raise unavailable(self.source, "it ended its reply without an answer", in_doubt=True, retry_after_s=0)
        return answer

    async def notify(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        body = msgspec.json.encode(message)
        async with self._client.request("POST", self._url, {**self._headers, **headers}, body) as response:
            if response.status >= 300:
                raise await self._refusal(response)

    async def listen(self, headers: Mapping[str, str]) -> bool:
        async with self._client.request("GET", self._url, {**self._headers, **headers}) as response:
            if response.status >= 300 and response.status != 405:
                raise await self._refusal(response)
            if not _is_stream(response):
                return False
            with suppress(msgspec.DecodeError, RecursionError):
                await self._read_stream(response, headers, None)
        return True

    async def close(self) -> None:
        if SESSION_HEADER in self._headers and not self.is_spent:
            with suppress(CallError, TimeoutError):
                async with asyncio.timeout(GOODBYE_TIMEOUT_S), self._client.request("DELETE", self._url, self._headers):
                    pass

    async def _read_stream(
        self, response: aiohttp.ClientResponse, headers: Mapping[str, str], request_id: int | None
    ) -> Message | None:
        # A stream that stays open is not a large body, however much passes through it.
        is_lasting = request_id is None or headers.get("Mcp-Method") == "subscriptions/listen"
        async with aclosing(self._client.chunks(response, None if is_lasting else MAX_MESSAGE_BYTES)) as chunks:
            async for _, data in read_events(chunks):
                message = decode_message(data)
                if message.method:
                    self._take_unasked(message, headers)
                elif message.id == request_id:
                    # Servers end the stream here. The connection can be reused only if that end was read.
                    with suppress(TimeoutError, aiohttp.ClientError):
                        async with asyncio.timeout(0.02):
                            await response.content.readany()
                    return message
        return None

    async def _refusal(self, response: aiohttp.ClientResponse) -> Refused | SessionLost:
        body = await response.content.read(MAX_REFUSAL_BYTES)
        # The specification has 404 for an unknown session, but many servers say 400.
        names_session = response.status == 400 and re.search(rb"(?i)session|not initialized|protocol.version", body)
        is_lost = names_session or (response.status == 404 and SESSION_HEADER in self._headers)
        if is_lost and self.is_open:
            self.is_spent = True
            return SessionLost()
        return Refused(self.source, response, body)


def _is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.headers.get("Content-Type", "").startswith("text/event-stream")
