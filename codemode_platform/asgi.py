"""The ASGI application: MCP goes to the gateway, and everything else to Django."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import path, re_path
from starlette.types import ASGIApp

from codemode_platform.gateway.access import Guard
from codemode_platform.gateway.transports import Transports
from sandbox.executor import Executor


@asynccontextmanager
async def open_application(executor: Executor) -> AsyncIterator[ASGIApp]:
    transports = Transports(executor)
    routes = [
        re_path(r"^t/(?P<tenant>[\w-]+)/mcp/?$", Guard(executor, transports.streamable_http)),  # type: ignore[arg-type]
        re_path(r"^t/(?P<tenant>[\w-]+)/sse/?$", Guard(executor, transports.sse_stream)),  # type: ignore[arg-type]
        path("t/<slug:tenant>/messages", Guard(executor, transports.sse_message)),  # type: ignore[arg-type]
        re_path(r"", get_asgi_application()),  # type: ignore[arg-type]
    ]
    async with transports.running():
        yield ProtocolTypeRouter({"http": URLRouter(routes)})
