"""Daphne, with what it lacks: a bound on request bodies, backpressure, and no trust in Daphne-Root-Path.

Importing this module installs Twisted's reactor, on uvloop.
"""

import asyncio
import json
import socket
from typing import Any

import uvloop
from django.conf import settings
from starlette.types import ASGIApp

from codemode_platform.uploads import MAX_UPLOAD_BYTES, UPLOAD_PATH, may_upload
from tenants.database import in_thread
from tenants.tasks import spawn

asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())  # Daphne makes its loop as it is imported

from daphne.server import Server, reactor, twisted_loop  # noqa: E402, I001
from daphne.http_protocol import HTTPFactory, WebRequest  # noqa: E402
from twisted.web.http import HTTPChannel  # noqa: E402

loop: asyncio.AbstractEventLoop = twisted_loop

LINGER_S = 2
STALLED_READER_S = 60


class Request(WebRequest):
    _body_bytes = 0
    _max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE

    def gotLength(self, length: int | None) -> None:
        super().gotLength(0)  # the body is bounded, so it stays in memory
        if length and length > self._max_bytes and (upload := UPLOAD_PATH.match(self.channel._path.decode("latin-1"))):
            self.channel.transport.pauseProducing()
            spawn(self._admit_upload(upload[1], length))
        else:
            self._check_size(length or 0)

    async def _admit_upload(self, slug: str, length: int) -> None:
        """Nothing more is read until the sender is known to be an admin."""
        credentials = (self.getHeader(name) or b"" for name in (b"authorization", b"cookie"))
        try:
            if await in_thread(may_upload)(slug, *(value.decode("latin-1") for value in credentials)):
                self._max_bytes = MAX_UPLOAD_BYTES
        finally:
            if self.channel:
                self._check_size(length)
                self.channel.transport.resumeProducing()

    def handleContentChunk(self, data: bytes) -> None:
        self._body_bytes += len(data)
        if self._check_size(self._body_bytes):
            super().handleContentChunk(data)

    def _check_size(self, size: int) -> bool:
        if size > self._max_bytes:
            self.channel.refuse_as_too_large(self._max_bytes)
        return not self.channel.is_refusing

    def process(self) -> None:
        if not self.channel.is_refusing:
            self.requestHeaders.removeHeader(b"daphne-root-path")
            super().process()


class Channel(HTTPChannel):
    is_refusing = False
    drained: asyncio.Event | None = None  # while the client is not keeping up

    def dataReceived(self, data: bytes) -> None:
        if not self.is_refusing:
            super().dataReceived(data)  # type: ignore[no-untyped-call]

    def refuse_as_too_large(self, max_bytes: int) -> None:
        if self.is_refusing:
            return
        self.is_refusing = True
        message = f"A request may have at most {max_bytes >> 20} MiB."
        body = json.dumps({"error": {"code": "too_large", "message": message}})
        head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
        transport: Any = self.transport
        transport.write(f"HTTP/1.1 413 Content Too Large\r\n{head}\r\n\r\n{body}".encode())
        # Closing at once would reset the connection, and a client that is still sending would never see the answer.
        loop.call_later(LINGER_S, transport.abortConnection)

    def _send100Continue(self) -> None:
        if not self.is_refusing:
            super()._send100Continue()  # type: ignore[no-untyped-call]

    def pauseProducing(self) -> None:
        super().pauseProducing()  # type: ignore[no-untyped-call]
        self.drained = self.drained or asyncio.Event()

    def resumeProducing(self) -> None:
        self._release_writers()
        super().resumeProducing()  # type: ignore[no-untyped-call]

    def connectionLost(self, reason: Any = None) -> None:
        self._release_writers()
        super().connectionLost(reason)  # type: ignore[no-untyped-call]

    def _release_writers(self) -> None:
        if self.drained:
            self.drained.set()
            self.drained = None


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
            None, endpoints=["unused"], signal_handlers=False, request_buffer_size=2**20, ready_callable=ready
        )
        self.endpoints: list[str] = []  # Daphne insists on one, and would listen before the application is ready

    def accept(self, listening: socket.socket, application: ASGIApp) -> None:
        self.application = application
        self._port = reactor.adoptStreamPort(listening.fileno(), listening.family, Factory(self))
        listening.close()

    def stop_accepting(self) -> None:
        self._port.stopListening()

    async def cancel_requests(self) -> None:
        requests = [task for details in self.connections.values() if (task := details.get("application_instance"))]
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)

    def kill_all_applications(self) -> None:
        """Daphne's hook for shutdown. `cancel_requests` has run by then."""

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        await super().handle_reply(protocol, message)
        channel = getattr(protocol, "channel", None)
        if message.get("more_body") and channel and channel.drained:
            try:
                await asyncio.wait_for(channel.drained.wait(), STALLED_READER_S)
            except TimeoutError:
                channel.transport.abortConnection()
