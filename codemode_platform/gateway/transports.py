"""The SDK's two HTTP transports, for requests that the Guard has let through."""

from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
import mcp_types as types
from django.conf import settings
from mcp.server import NotificationOptions
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.message import SessionMessage
from starlette.types import Receive, Scope, Send

from codemode_platform.gateway.access import CALLER, refusal
from codemode_platform.gateway.changes import tool_list_changes
from codemode_platform.gateway.handlers import Handlers
from sandbox.executor import Executor
from tenants.callers import Caller

_TOOLS_CHANGED = types.JSONRPCNotification(jsonrpc="2.0", method="notifications/tools/list_changed")


class Transports:
    def __init__(self, executor: Executor) -> None:
        self._registry = executor.registry
        self._server = Handlers(executor).server()
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        self._streamable = StreamableHTTPSessionManager(self._server, stateless=True, max_request_body_size=limit)
        self._sse = SseServerTransport("/messages", max_request_body_size=limit)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._streamable.run()

    async def streamable_http(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._streamable.handle_request(scope, receive, send)

    async def sse_stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET":
            await refusal(405, "Open this stream with GET, or POST to /mcp.", {"Allow": "GET"})(scope, receive, send)
            return
        options = self._server.create_initialization_options(NotificationOptions(tools_changed=True))
        async with (
            self._sse.connect_sse(_as_owner(scope), receive, send) as (incoming, outgoing),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._announce_changes, scope[CALLER], outgoing)
            await self._server.run(incoming, outgoing, options)
            tasks.cancel_scope.cancel()

    async def sse_message(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._sse.handle_post_message(_as_owner(scope), receive, send)

    async def _announce_changes(self, caller: Caller, outgoing: Any) -> None:
        async with outgoing:  # closing it ends the stream, once the caller's access has ended
            if access := await self._registry.access(caller):
                async for _ in tool_list_changes(self._registry, caller, access[1]):
                    await outgoing.send(SessionMessage(_TOOLS_CHANGED))


def _as_owner(scope: Scope) -> Scope:
    """The SDK takes a session's messages only from the `user` that opened it, and addresses them under `root_path`."""
    caller: Caller = scope[CALLER]
    owner = f"{caller.tenant_id}/{caller.id}/{caller.grant_id}"
    user = AuthenticatedUser(AccessToken(token="", client_id=owner, scopes=[]))
    return {**scope, "user": user, "root_path": f"/t/{caller.tenant}"}
