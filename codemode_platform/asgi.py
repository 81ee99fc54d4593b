"""The ASGI application: MCP goes to the gateway, WebSockets to the console, and everything else to Django."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application
from django.urls import path, re_path
from starlette.types import ASGIApp, Receive, Scope, Send

from codemode_platform.console.activity.live import LiveExecutions
from codemode_platform.gateway.access import Guard
from codemode_platform.gateway.transports import Transports
from sandbox.executor import EXECUTOR, Executor


@asynccontextmanager
async def open_application(executor: Executor) -> AsyncIterator[ASGIApp]:
    transports = Transports(executor)
    django: Any = get_asgi_application()

    async def with_executor(scope: Scope, receive: Receive, send: Send) -> None:
        await django({**scope, EXECUTOR: executor}, receive, send)

    routes = [
        re_path(r"^t/(?P<tenant>[\w-]+)/mcp/?$", Guard(executor, transports.streamable_http)),  # type: ignore[arg-type]
        re_path(r"^t/(?P<tenant>[\w-]+)/sse/?$", Guard(executor, transports.sse_stream)),  # type: ignore[arg-type]
        path("t/<slug:tenant>/messages", Guard(executor, transports.sse_message)),  # type: ignore[arg-type]
        re_path(r"", with_executor),  # type: ignore[arg-type]
    ]
    sockets = [
        path("console/t/<slug:tenant>/live", CookieMiddleware(LiveExecutions.as_asgi())),
        re_path(r"", WebsocketDenier.as_asgi()),
    ]
    async with transports.running():
        yield ProtocolTypeRouter({"http": URLRouter(routes), "websocket": URLRouter(sockets)})
