"""Answers a plain, well-formed call of a meta-tool without the SDK's dispatcher, which costs more than most scripts.

It refuses nothing itself: whatever is not exactly of the usual shape goes to the SDK as it came.
"""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any, Literal

import mcp_types as types
import msgspec
from mcp import MCPError
from mcp.server import Server
from mcp.shared.inbound import InboundModernRoute, classify_inbound_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codemode_platform.gateway.handlers import Handlers, MetaTool

logger = logging.getLogger(__name__)

WATCH_AFTER_S = 0.05  # most scripts end sooner, and are spared a task that waits for a disconnect
PING_INTERVAL_S = 15  # keeps a proxy from closing the connection of a long script

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class _Params(msgspec.Struct, forbid_unknown_fields=True):
    name: MetaTool
    arguments: dict[str, Any] = {}
    meta: dict[str, Any] = msgspec.field(default_factory=dict, name="_meta")


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    jsonrpc: Literal["2.0"]
    id: int | str
    method: Literal["tools/call"]
    params: _Params


_decode = msgspec.json.Decoder(_Request).decode


class Shortcut:
    def __init__(self, handlers: Handlers, server: Server[Any], sdk: ASGIApp) -> None:
        self._handlers = handlers
        self._sdk = sdk
        self._modern_fields = {
            "resultType": "complete",
            "_meta": {types.SERVER_INFO_META_KEY: server.server_info_stamp},
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        first = await receive()
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        request = _plain_call(scope, headers, first)
        if request is None:
            await self._sdk(scope, _starting_with(first, receive), send)
            return
        reply = _Reply(receive, send)
        params = request.params
        message: dict[str, Any] = {"jsonrpc": "2.0", "id": request.id}
        try:
            result = await self._handlers.call_meta_tool(scope, request.id, params.name, params.arguments, params.meta)
            is_modern = headers["mcp-protocol-version"] not in HANDSHAKE_PROTOCOL_VERSIONS
            message["result"] = result | self._modern_fields if is_modern else result
        except MCPError as error:
            message["error"] = {"code": error.code, "message": error.message}
        except Exception:
            logger.exception("A call of %s failed inside the platform", params.name)
            message["error"] = {"code": types.INTERNAL_ERROR, "message": "Internal server error"}
        finally:
            reply.stop_watching()
        await reply.send(msgspec.json.encode(message))


def _plain_call(scope: Scope, headers: Mapping[str, str], message: Message) -> _Request | None:
    accept = headers.get("accept", "")
    if not (
        scope["method"] == "POST"
        and len(headers) == len(scope["headers"])
        and headers.get("content-type") == "application/json"
        and "application/json" in accept
        and "text/event-stream" in accept
        and not message.get("more_body")
    ):
        return None
    try:
        request = _decode(message.get("body", b""))
    except (ValueError, RecursionError):
        return None
    meta = request.params.meta
    if "progressToken" in meta:
        return None
    if headers.get("mcp-protocol-version") in HANDSHAKE_PROTOCOL_VERSIONS:
        return None if types.PROTOCOL_VERSION_META_KEY in meta else request
    envelope = {"method": request.method, "params": {"name": request.params.name, "_meta": meta}}
    route = classify_inbound_request(envelope, headers=headers)
    return request if isinstance(route, InboundModernRoute) and isinstance(route.client_capabilities, dict) else None


def _starting_with(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class _Reply:
    """One JSON body, or after a long wait a stream. A disconnect meanwhile cancels the request's task."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._is_stream = False
        self._request = asyncio.current_task()
        self._watching: asyncio.Handle | asyncio.Task[None]
        self._watching = asyncio.get_running_loop().call_later(WATCH_AFTER_S, self._start_watching)

    def _start_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    def stop_watching(self) -> None:
        self._watching.cancel()

    async def _watch(self) -> None:
        while True:
            try:
                async with asyncio.timeout(PING_INTERVAL_S):
                    message = await self._receive()
            except TimeoutError:
                if not self._is_stream:
                    await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                    self._is_stream = True
                await self._send({"type": "http.response.body", "body": b": ping\r\n\r\n", "more_body": True})
            else:
                if message["type"] == "http.disconnect" and self._request:
                    self._request.cancel()
                    return

    async def send(self, json: bytes) -> None:
        if self._is_stream:
            json = b"event: message\r\ndata: %b\r\n\r\n" % json
        else:
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(json))]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": json})
