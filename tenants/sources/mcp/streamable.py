"""The Streamable HTTP transport, in both its eras."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import aiohttp
import msgspec

from tenants.sources.base import CallError
from tenants.sources.egress import GuardedClient
from tenants.sources.mcp.events import read_events
from tenants.sources.mcp.messages import MAX_MESSAGE_BYTES, Message, decode_message

MAX_REFUSAL_BYTES = 64 * 2**10
VERSION_HEADER = "MCP-Protocol-Version"
GOODBYE_TIMEOUT_S = 1


class Refused(Exception):
    """The server turned a request down by its HTTP status."""

    def __init__(self, status: int, body: bytes) -> None:
        self.status = status
        self.body = body

    @property
    def is_for_unknown_session(self) -> bool:
        """If so, the request was not acted on. The specification says 404, but many servers say 400."""
        return self.status == 404 or (
            self.status == 400 and bool(re.search(rb"(?i)session|not initialized", self.body))
        )


class StreamableTransport:
    def __init__(self, client: GuardedClient, url: str, headers: Mapping[str, str]) -> None:
        self._client = client
        self._url = url
        self._headers = {**headers, "Accept": "application/json, text/event-stream", "Content-Type": "application/json"}

    @property
    def has_session(self) -> bool:
        return "Mcp-Session-Id" in self._headers

    async def send(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> Message | None:
        """Post a message, and return the answer if it was a request."""
        body = msgspec.json.encode(message)
        async with self._client.request("POST", self._url, {**self._headers, **headers}, body) as response:
            if response.status >= 300:
                raise Refused(response.status, await response.content.read(MAX_REFUSAL_BYTES))
            if message.get("method") == "initialize" and (session := response.headers.get("Mcp-Session-Id")):
                self._headers["Mcp-Session-Id"] = session
            if "id" not in message or "method" not in message:
                return None
            if response.headers.get("Content-Type", "").startswith("text/event-stream"):
                return await self._answer_in_stream(response, message["id"], headers)
            return decode_message(await self._client.read(response, MAX_MESSAGE_BYTES))

    async def _answer_in_stream(
        self, response: aiohttp.ClientResponse, request_id: int, headers: Mapping[str, str]
    ) -> Message:
        async with aclosing(self._client.chunks(response, MAX_MESSAGE_BYTES)) as chunks:
            async for _, data in read_events(chunks):
                message = decode_message(data)
                if message.method is None and message.id == request_id:
                    # Servers end the stream here. The connection can be reused only if that end was read.
                    with suppress(TimeoutError, aiohttp.ClientError):
                        async with asyncio.timeout(0.02):
                            await response.content.readany()
                    return message
                if message.method and message.id is not None:
                    with suppress(Refused, CallError):  # that is no verdict on the request under way
                        await self.send(answer_to(message), {VERSION_HEADER: headers.get(VERSION_HEADER, "")})
        raise self._client.unavailable("it ended its reply without an answer", in_doubt=True)

    async def close(self) -> None:
        if self.has_session:
            with suppress(CallError, TimeoutError):
                async with asyncio.timeout(GOODBYE_TIMEOUT_S), self._client.request("DELETE", self._url, self._headers):
                    pass


def answer_to(request: Message) -> dict[str, Any]:
    """A server may ping its client. No other request applies to a client without capabilities."""
    outcome = {"result": {}} if request.method == "ping" else {"error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request.id, **outcome}
