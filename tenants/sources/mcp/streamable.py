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
from tenants.sources.http import Response
from tenants.sources.mcp.events import read_events
from tenants.sources.mcp.messages import INVALID_PARAMS, MAX_MESSAGE_BYTES, METHOD_NOT_FOUND, Message, decode_message
from tenants.sources.mcp.transport import SessionLost, Transport

SESSION_HEADER = "Mcp-Session-Id"
MAX_REFUSAL_BYTES = 64 * 2**10
GOODBYE_TIMEOUT_S = 1
# A match sends the request again, so a tool's own talk of a "checkout session" must not be one.
_LOST_SESSION = re.compile(
    rb"(?i)(no valid|invalid|unknown|missing|expired|mcp|found for)[ -]session\b|server not initialized"
    rb"|[\"':] ?session (id )?(not found|expired|is required)|^session |protocol.version"
)


class Refused(CallError):
    """The server turned a request down by its HTTP status."""

    def __init__(self, source: str, response: Response, body: bytes) -> None:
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
                refusal = await response.content.read(MAX_REFUSAL_BYTES)
                if self.is_open and (verdict := _verdict(response, refusal, message["id"])):
                    return verdict
                raise self._refusal(response, refusal)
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
                raise self._refusal(response, await response.content.read(MAX_REFUSAL_BYTES))

    async def listen(self, headers: Mapping[str, str]) -> bool:
        async with self._client.request("GET", self._url, {**self._headers, **headers}) as response:
            if response.status in (400, 404):
                # So says a server that has lost the session, but also one with no route for GET. A ping tells which.
                await self.request({"jsonrpc": "2.0", "id": "ping", "method": "ping", "params": {}}, headers)
                return False
            if response.status >= 300 and response.status != 405:
                raise self._refusal(response, await response.content.read(MAX_REFUSAL_BYTES))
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
        self, response: Response, headers: Mapping[str, str], request_id: int | None
    ) -> Message | None:
        # A stream that stays open is not a large body, however much passes through it.
        is_lasting = request_id is None or headers.get("Mcp-Method") == "subscriptions/listen"
        async with aclosing(self._client.chunks(response, None if is_lasting else MAX_MESSAGE_BYTES)) as chunks:
            async for name, data in read_events(chunks):
                if name != b"message":
                    continue  # a keep-alive, say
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

    def _refusal(self, response: Response, body: bytes) -> Refused | SessionLost:
        # The specification has 404 for an unknown session, but many servers say 400.
        is_lost = response.status == 400 and _LOST_SESSION.search(body)
        if self.is_open and (is_lost or (response.status == 404 and SESSION_HEADER in self._headers)):
            self.is_spent = True
            return SessionLost()
        if response.status == 400 and b"session" in body.lower():
            self.is_spent = True  # too unclear to send this request again, but the next must not meet the same
        return Refused(self.source, response, body)


def _verdict(response: Response, body: bytes, request_id: int | str) -> Message | None:
    """An error about the request itself, which some servers send under a 4xx. It is no sign of a sick source."""
    with suppress(msgspec.DecodeError, RecursionError):
        message = decode_message(body)
        is_verdict = message.error and message.error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)
        if is_verdict and message.id == request_id and response.status in (400, 404, 422):
            return message
    return None


def _is_stream(response: Response) -> bool:
    return response.headers.get("Content-Type", "").startswith("text/event-stream")
