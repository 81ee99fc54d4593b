"""The life of a server process: start, serve, and on a signal finish what is running."""

import asyncio
import gc
import logging
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from django.urls import get_resolver

from codemode_platform.asgi import open_application
from codemode_platform.oauth.upkeep import pruning_in_background
from codemode_platform.webserver import HttpServer, loop
from sandbox.executor import Executor
from sandbox.pool.errors import SandboxUnavailable
from tenants.catalog.search.background import embedding_in_background

logger = logging.getLogger(__name__)

DRAIN_S = 20
BACKLOG = 4096


def serve(bound: socket.socket, on_ready: Callable[[], None]) -> None:
    _raise_open_file_limit()
    lives: list[asyncio.Task[None]] = []
    server: HttpServer = HttpServer(lambda: lives.append(loop.create_task(_live(server, bound, on_ready))))
    server.run()
    lives[0].result()


async def _live(server: HttpServer, bound: socket.socket, on_ready: Callable[[], None]) -> None:
    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, signals.put_nowait, None)
    try:
        async with Executor.open(is_server=True) as executor, open_application(executor) as application:
            await asyncio.gather(_check_sandbox(executor), asyncio.to_thread(lambda: get_resolver().url_patterns))
            gc.freeze()  # spares every later collection a walk through all that was imported
            bound.listen(BACKLOG)
            bound.setblocking(False)
            server.accept(bound, application)
            on_ready()
            with embedding_in_background(), pruning_in_background():
                await signals.get()
            server.stop_accepting()
            await _drain(executor, signals)
            await server.cancel_requests()
    finally:
        server.stop()


async def _check_sandbox(executor: Executor) -> None:
    try:
        await executor.pools.forks.server("native")
    except SandboxUnavailable as error:
        logger.error("Scripts will be refused, as there is no sandbox: %s", error)


async def _drain(executor: Executor, signals: asyncio.Queue[None]) -> None:
    """Wait for running scripts and their replies, unless a second signal comes."""
    deadline = loop.time() + DRAIN_S
    while executor.running and signals.empty() and loop.time() < deadline:
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.1)


def _raise_open_file_limit() -> None:
    """Each client, worker and upstream connection takes a descriptor."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
