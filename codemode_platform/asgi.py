"""The ASGI application: MCP goes to the gateway, WebSockets to the console, and everything else to Django."""

import asyncio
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
from codemode_platform.health import Health
from codemode_platform.monitoring.metrics import Metrics
from codemode_platform.oauth.resources import MESSAGES
from sandbox.executor import EXECUTOR, Executor


@asynccontextmanager
async def open_application(
    executor: Executor, leaving: asyncio.Event, stopping: asyncio.Event
) -> AsyncIterator[ASGIApp]:
    """Once it is `leaving` it reports that it is not ready, and once it is `stopping` it ends its streams."""
    transports, health = Transports(executor, stopping), Health(executor, leaving)
    metrics = Metrics(executor)
    django: Any = get_asgi_application()

    async def with_executor(scope: Scope, receive: Receive, send: Send) -> None:
        await django({**scope, EXECUTOR: executor}, receive, send)

    routes = [
        re_path(r"^t/(?P<tenant>[\w-]+)/mcp/?$", Guard(executor, transports.streamable_http)),  # type: ignore[arg-type]
        re_path(r"^t/(?P<tenant>[\w-]+)/sse/?$", Guard(executor, transports.sse_stream)),  # type: ignore[arg-type]
        re_path(rf"^t/(?P<tenant>[\w-]+){MESSAGES}", Guard(executor, transports.sse_message)),  # type: ignore[arg-type]
        path("healthz", health.live),  # type: ignore[arg-type]
        path("readyz", health.ready),  # type: ignore[arg-type]
        path("metrics", metrics),  # type: ignore[arg-type]
        re_path(r"", with_executor),  # type: ignore[arg-type]
    ]
    sockets = [
        path("console/t/<slug:tenant>/live", CookieMiddleware(LiveExecutions.as_asgi())),
        re_path(r"", WebsocketDenier.as_asgi()),
    ]
    async with metrics.counting(), transports.running():
        yield ProtocolTypeRouter({"http": URLRouter(routes), "websocket": URLRouter(sockets)})
