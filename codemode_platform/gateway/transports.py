"""The SDK's two HTTP transports, for requests that the Guard has let through."""

import asyncio
from collections import Counter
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
from starlette.types import ASGIApp, Receive, Scope, Send

from codemode_platform.gateway.access import CALLER, refusal
from codemode_platform.gateway.changes import tool_list_changes
from codemode_platform.gateway.handlers import Context, Handlers
from codemode_platform.gateway.shortcut import Shortcut
from sandbox.executor import Executor
from tenants.callers import Caller

QUIET_S = 0.1

_TOOLS_CHANGED = types.JSONRPCNotification(jsonrpc="2.0", method="notifications/tools/list_changed")


class Transports:
    def __init__(self, executor: Executor, stopping: asyncio.Event) -> None:
        self._registry = executor.registry
        self._stopping = stopping
        handlers = Handlers(executor, stopping)
        self._server, self._sse_server = handlers.server(), handlers.server()
        self._sse_server.middleware.append(self._count_unanswered)
        self._unanswered: Counter[str] = Counter()  # messages of HTTP+SSE sessions, by owner
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        self._streamable = StreamableHTTPSessionManager(self._server, stateless=True, max_request_body_size=limit)
        self.streamable_http = Shortcut(handlers, self._server, self._streamable.handle_request)
        link = executor.link
        self._sse = SseServerTransport(f"/messages/{link.node}" if link else "/messages", max_request_body_size=limit)
        self.sse_message: ASGIApp = self._deliver
        if link:
            from codemode_platform.gateway.relay import Relay  # imports Redis's client, which one node does without

            self.sse_message = Relay(link, self._deliver)

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._streamable.run()

    async def sse_stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET":
            await refusal(405, "Open this stream with GET, or POST to /mcp.", {"Allow": "GET"})(scope, receive, send)
            return
        options = self._sse_server.create_initialization_options(NotificationOptions(tools_changed=True))
        async with (
            self._sse.connect_sse(_as_owner(scope), receive, send) as (incoming, outgoing),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._announce_changes, scope[CALLER], outgoing)
            tasks.start_soon(self._close_at_stop, _owner(scope), outgoing)
            await self._sse_server.run(incoming, outgoing, options)
            tasks.cancel_scope.cancel()

    async def _deliver(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._stopping.is_set():
            problem = "The message was not delivered, as this stream's server is stopping. Open a new stream."
            await refusal(503, problem)(scope, receive, send)
        else:
            await self._sse.handle_post_message(_as_owner(scope), receive, send)

    async def _count_unanswered(self, ctx: Context, call_next: Any) -> Any:
        assert ctx.request, "every transport is HTTP"
        message = Counter([_owner(ctx.request.scope)])
        self._unanswered.update(message)
        try:
            return await call_next(ctx)
        finally:
            self._unanswered -= message

    async def _close_at_stop(self, owner: str, outgoing: Any) -> None:
        await self._stopping.wait()
        await asyncio.sleep(QUIET_S)  # for a message that was just delivered to reach its handler
        while self._unanswered[owner]:
            await asyncio.sleep(QUIET_S)
        await asyncio.sleep(QUIET_S)  # and for the last answer to reach the stream
        await outgoing.aclose()

    async def _announce_changes(self, caller: Caller, outgoing: Any) -> None:
        async with outgoing:  # closing it ends the stream, once the caller's access has ended
            if access := await self._registry.access(caller):
                async for _ in tool_list_changes(self._registry, caller, access[1]):
                    await outgoing.send(SessionMessage(_TOOLS_CHANGED))


def _owner(scope: Scope) -> str:
    caller: Caller = scope[CALLER]
    return f"{caller.tenant_id}/{caller.id}/{caller.grant_id}"


def _as_owner(scope: Scope) -> Scope:
    """The SDK takes a session's messages only from the `user` that opened it, and addresses them under `root_path`."""
    user = AuthenticatedUser(AccessToken(token="", client_id=_owner(scope), scopes=[]))
    return {**scope, "user": user, "root_path": f"/t/{scope[CALLER].tenant}"}
