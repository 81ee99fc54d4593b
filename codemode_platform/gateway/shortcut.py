"""Answers a plain, well-formed call of a meta-tool without the SDK's dispatcher, which costs more than most scripts.

It refuses nothing itself: whatever is not exactly of the usual shape goes to the SDK as it came.
"""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import mcp_types as types
import msgspec
from mcp import MCPError
from mcp.server import Server
from mcp.shared.inbound import InboundModernRoute, classify_inbound_request
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codemode_platform.gateway.handlers import Handlers, MetaTool
from codemode_platform.gateway.reply import Reply

logger = logging.getLogger(__name__)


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
        reply = Reply(receive, send)
        name, arguments, meta = request.params.name, request.params.arguments, request.params.meta
        report = partial(_report_progress, reply, meta["progressToken"]) if "progressToken" in meta else None
        message: dict[str, Any] = {"jsonrpc": "2.0", "id": request.id}
        try:
            result = await self._handlers.call_meta_tool(scope, request.id, name, arguments, meta, report)
            is_modern = headers["mcp-protocol-version"] not in HANDSHAKE_PROTOCOL_VERSIONS
            message["result"] = result | self._modern_fields if is_modern else result
        except MCPError as error:
            message["error"] = {"code": error.code, "message": error.message}
        except Exception:
            logger.exception("A call of %s failed inside the platform", name)
            message["error"] = {"code": types.INTERNAL_ERROR, "message": "Internal server error"}
        finally:
            reply.stop_watching()
        await reply.finish(msgspec.json.encode(message))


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
    if type(meta.get("progressToken", 0)) not in (int, str):
        return None
    if headers.get("mcp-protocol-version") in HANDSHAKE_PROTOCOL_VERSIONS:
        return None if types.PROTOCOL_VERSION_META_KEY in meta else request
    envelope = {"method": request.method, "params": {"name": request.params.name, "_meta": meta}}
    route = classify_inbound_request(envelope, headers=headers)
    return request if isinstance(route, InboundModernRoute) and isinstance(route.client_capabilities, dict) else None


def _report_progress(reply: Reply, token: int | str, step: str, done: int, total: int) -> None:
    """A script's progress has no total."""
    params = {"progressToken": token, "progress": done, "message": step}
    reply.notify(msgspec.json.encode({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}))


def _starting_with(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
