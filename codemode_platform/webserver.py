"""Daphne, with what it lacks: bounds on slow and large requests, backpressure, and no trust in Daphne-Root-Path.

Importing this module installs Twisted's reactor, on uvloop.
"""

import asyncio
import resource
import socket
from typing import Any

import uvloop
from starlette.types import ASGIApp

from codemode_platform.waiting import sweep_forever
from tenants.tasks import spawn

asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())  # Daphne makes its loop as it is imported

from daphne.server import Server, reactor, twisted_loop  # noqa: E402, I001
from daphne.http_protocol import HTTPFactory  # noqa: E402
from codemode_platform.connections import IDLE, LARGE_BODIES, STALLED, UNFINISHED, Channel, Request  # noqa: E402

loop: asyncio.AbstractEventLoop = twisted_loop

MAX_SOCKET_MESSAGE_BYTES = 64 * 2**10


class Factory(HTTPFactory):
    protocol = Channel

    def buildProtocol(self, address: Any) -> Channel:
        channel: Channel = super().buildProtocol(address)
        # Django parses forms itself, after it has looked at who is asking.
        channel.requestFactory = lambda *args: Request(*args, parsePOSTFormSubmission=False)  # type: ignore[assignment]
        return channel

    def log(self, request: Request) -> None:
        """Twisted would format a line for a log that goes nowhere."""


class HttpServer(Server):
    """Accepts connections on a bound socket, between `accept` and `stop_accepting`."""

    def __init__(self, ready: Any) -> None:
        super().__init__(
            None,
            endpoints=["unused"],
            signal_handlers=False,
            request_buffer_size=2**20,
            websocket_max_message_size=MAX_SOCKET_MESSAGE_BYTES,
            websocket_max_frame_size=MAX_SOCKET_MESSAGE_BYTES,
            ready_callable=ready,
        )
        self.endpoints: list[str] = []  # Daphne insists on one, and would listen before the application is ready

    def accept(self, listening: socket.socket, application: ASGIApp) -> None:
        self.application = application
        self._port = reactor.adoptStreamPort(listening.fileno(), listening.family, Factory(self))
        listening.close()
        IDLE.most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2  # workers and upstreams need descriptors too
        self._sweeping = spawn(sweep_forever((IDLE, UNFINISHED, LARGE_BODIES, STALLED)))

    def stop_accepting(self) -> None:
        self._port.stopListening()

    async def cancel_requests(self) -> None:
        self._sweeping.cancel()
        requests = [task for details in self.connections.values() if (task := details.get("application_instance"))]
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)

    def kill_all_applications(self) -> None:
        """Daphne's hook for shutdown. `cancel_requests` has run by then."""

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        channel = getattr(protocol, "channel", None)
        if channel and channel.drained:
            await channel.drained.wait()
        await super().handle_reply(protocol, message)
