"""The life of a server process: start, serve, and on a signal finish what is running."""

import asyncio
import gc
import logging
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.management import CommandError
from django.urls import get_resolver

from codemode_platform.asgi import open_application
from codemode_platform.draining import DrainingServer
from codemode_platform.oauth.upkeep import pruning_in_background
from codemode_platform.supervisor import Supervised
from codemode_platform.webserver import loop
from sandbox.executor import Executor
from sandbox.pool.errors import SandboxUnavailable
from sandbox.worker.memory import keep_free_memory
from tenants.catalog.search.background import embedding_in_background

logger = logging.getLogger(__name__)

REQUEST_GRACE_S = 60  # for requests that no script's timeout bounds
REPLY_GRACE_S = 10  # after the last script
BACKLOG = 4096


def serve(bound: socket.socket, on_ready: Callable[[], None], supervised: Supervised | None = None) -> None:
    _raise_open_file_limit()
    lives: list[asyncio.Task[None]] = []
    server: DrainingServer = DrainingServer(
        lambda: lives.append(loop.create_task(_live(server, bound, on_ready, supervised)))
    )
    server.run()
    lives[0].result()


async def _live(
    server: DrainingServer, bound: socket.socket, on_ready: Callable[[], None], supervised: Supervised | None
) -> None:
    leaving, stopping, hurrying = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def on_signal() -> None:
        # Under a supervisor one signal can come twice: to the whole group, and passed on.
        if supervised.is_abandoned.is_set() if supervised else leaving.is_set():
            hurrying.set()
        leaving.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal)
    try:
        async with (
            Executor.open(is_server=True) as executor,
            open_application(executor, leaving, stopping) as application,
        ):
            await asyncio.gather(_check_sandbox(executor), asyncio.to_thread(lambda: get_resolver().url_patterns))
            gc.freeze()  # spares every later collection a walk through all that was imported
            gc.set_threshold(20_000)  # at the default of 700, every other request would pay for one
            keep_free_memory()
            _listen(bound)
            server.accept(bound, application)
            on_ready()
            with embedding_in_background(), pruning_in_background():
                await leaving.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(hurrying.wait(), settings.CODEMODE_STOP_DELAY_S)
            await server.begin_draining()
            stopping.set()
            await _drain(server, executor, hurrying)
            await server.cancel_requests()
    finally:
        server.stop()


async def _check_sandbox(executor: Executor) -> None:
    try:
        await executor.pools.forks.server("native")
    except SandboxUnavailable as error:
        logger.error("Scripts will be refused, as there is no sandbox: %s", error)


def _listen(bound: socket.socket) -> None:
    try:
        bound.listen(BACKLOG)
    except OSError as error:  # another server bound the port too, and was the first to listen
        raise CommandError(f"Cannot listen on port {bound.getsockname()[1]}: {error}. Choose another --port.") from None
    bound.setblocking(False)


async def _drain(server: DrainingServer, executor: Executor, hurrying: asyncio.Event) -> None:
    """Wait for requests, and for scripts that outlive theirs, unless a second signal comes."""
    cap, deadline = loop.time() + settings.CODEMODE_DRAIN_S, loop.time() + REQUEST_GRACE_S
    while (not server.close_idle() or executor.running) and not hurrying.is_set():
        if executor.running:
            deadline = max(deadline, loop.time() + REPLY_GRACE_S)
        if loop.time() > min(deadline, cap):
            logger.warning("Requests that are still open are cut off, as the time to finish them is over")
            return
        await asyncio.sleep(0.02)


def _raise_open_file_limit() -> None:
    """Each client, worker and upstream connection takes a descriptor."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
