"""One HTTP connection and its requests, cut off when they are slow or large, before the application sees them."""

import asyncio
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http import HTTPStatus
from typing import Any

from daphne.http_protocol import WebRequest
from django.conf import settings
from django.db import Error as DatabaseFailure
from twisted.web.http import HTTPChannel

from codemode_platform import uploads
from codemode_platform.waiting import Waiting
from tenants.database import in_thread
from tenants.sources.base import MAX_DOCUMENT_BYTES
from tenants.tasks import spawn

LINGER_S = 2
ARRIVAL_S = 10  # for a head, and for a body to fall behind its rate
MIN_BODY_BYTES_PER_S = 16 * 2**10
IDLE_S = 75  # longer than load balancers keep theirs, so that they close first
STALLED_READER_S = 60
MAX_UNFINISHED_REQUESTS = 2048
MAX_CHUNKS = 16_384

_LOOKUPS = ThreadPoolExecutor(1, thread_name_prefix="senders")  # strangers must not fill the threads that others use


class Request(WebRequest):
    _body_bytes = _chunks = 0
    _max_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    _lookup: asyncio.Task[None] | None = None
    _give_back_room: Callable[[], None] | None = None

    def gotLength(self, length: int | None) -> None:
        super().gotLength(0)  # the body is bounded, so it stays in memory
        if length == 0 or self.channel.is_refusing:
            return
        self.channel.wait_in(UNFINISHED)
        if length is None or length <= uploads.SMALL_BODY_BYTES:
            return
        if self._max_bytes < length <= uploads.MAX_UPLOAD_BYTES and uploads.UPLOAD_PATH.match(self.channel.path):
            self._look_up_sender(length)
        elif self._check_size(length):
            self._find_room(length)

    def handleContentChunk(self, data: bytes) -> None:
        channel = self.channel
        self._body_bytes += len(data)
        if channel.length is None:
            self._count_chunk()
        if not channel.is_refusing:
            channel.waiting.extend(channel, len(data) / MIN_BODY_BYTES_PER_S)
            self.content.write(data)

    def _count_chunk(self) -> None:
        self._chunks += 1
        if self._chunks > MAX_CHUNKS:
            self.channel.refuse(413, "too_large", f"A body may come in at most {MAX_CHUNKS:,} chunks.")
        is_large = self._check_size(self._body_bytes) and self._body_bytes > uploads.SMALL_BODY_BYTES
        if is_large and not (self._give_back_room or self._lookup):
            self._find_room(self._max_bytes)

    def _check_size(self, size: int) -> bool:
        if size > self._max_bytes:
            limits = f"{self._max_bytes >> 20} MiB, or an admin's API document {MAX_DOCUMENT_BYTES >> 20} MiB"
            self.channel.refuse(413, "too_large", f"A request may have at most {limits}.")
        return not self.channel.is_refusing

    def _find_room(self, size: int) -> None:
        if not self._take(uploads.ROOM_FOR_ANYONE, "", size):
            self._look_up_sender(size)

    def _take(self, room: uploads.Room, holder: str, size: int) -> bool:
        if not room.take(holder, size):
            return False
        self._give_back_room = partial(room.give_back, holder, size)
        self.channel.wait_in(LARGE_BODIES)
        return True

    def _look_up_sender(self, size: int) -> None:
        """Nothing more is read until the sender is known."""
        self._lookup = spawn(self._admit(size))
        self.channel.transport.pauseProducing()

    async def _admit(self, size: int) -> None:
        channel = self.channel
        credentials = ((self.getHeader(name) or b"").decode("latin-1") for name in (b"authorization", b"cookie"))
        try:
            sender = await in_thread(uploads.identify, _LOOKUPS)(channel.path, *credentials)
        except DatabaseFailure:
            channel.refuse(503, "unavailable", "The database is unavailable. Retry shortly.")
            return
        finally:
            self._lookup = None
        if not (sender and sender.is_admin) and not self._check_size(size):
            return
        if sender and self._take(uploads.ROOM_FOR_TENANTS, sender.tenant, size):
            channel.transport.resumeProducing()
        else:
            whose = "of this tenant" if sender else "without valid credentials"
            channel.refuse(503, "unavailable", f"Too many large requests {whose} are under way. Retry shortly.")

    def process(self) -> None:
        if self.channel.is_refusing:
            return
        if self._lookup:  # the body ended in what had been read already
            self._lookup.cancel()
            self.channel.transport.resumeProducing()
        self.channel.wait_in(None)
        self.requestHeaders.removeHeader(b"daphne-root-path")
        super().process()
        if self.transport is None:  # it has become a WebSocket
            self.release()

    def handle_reply(self, message: dict[str, Any]) -> None:
        channel = getattr(self, "channel", None)
        super().handle_reply(message)
        if channel:
            channel.flush()

    def finish(self) -> None:
        self._free_room()  # first, as finishing starts the connection's next request
        super().finish()
        self.application_queue = None  # Daphne keeps a request for another second, and this may hold an unread body

    def connectionLost(self, reason: Any) -> None:
        super().connectionLost(reason)
        self.application_queue = None
        self.release()

    def release(self) -> None:
        if self._lookup:
            self._lookup.cancel()
        if self.content and not self.content.closed:
            self.content.truncate(0)
        self._free_room()

    def _free_room(self) -> None:
        if self._give_back_room:
            self._give_back_room()
            self._give_back_room = None


class Channel(HTTPChannel):
    is_refusing = False
    drained: asyncio.Event | None = None  # while the client is not keeping up
    waiting: "Waiting[Channel] | None" = None
    transport: Any
    _path: Any

    @property
    def path(self) -> str:
        """Of the request that is arriving."""
        return str(self._path, "latin-1")

    def wait_in(self, group: "Waiting[Channel] | None") -> None:
        if self.waiting:
            self.waiting.discard(self)
        self.waiting = group
        if group:
            group.add(self)

    def connectionMade(self) -> None:
        self._unsent: list[bytes] = []
        self.timeOut = None  # Twisted's own starts again at every byte
        super().connectionMade()  # type: ignore[no-untyped-call]
        self.wait_in(IDLE)

    def dataReceived(self, data: bytes) -> None:
        if self.is_refusing:
            return
        if self.waiting is IDLE and data != b"\r\n":  # some clients end a body with an empty line
            self.wait_in(UNFINISHED)
        super().dataReceived(data)  # type: ignore[no-untyped-call]

    def rawDataReceived(self, data: bytes) -> None:
        if not self._handlingRequest:
            super().rawDataReceived(data)
            return
        # Twisted would go on reading pipelined requests from a client that takes no replies.
        self._dataBuffer = [b"".join([*self._dataBuffer, data])]
        if len(self._dataBuffer[0]) > self._optimisticEagerReadSize:
            self.transport.pauseProducing()

    def writeHeaders(self, version: bytes, code: bytes, reason: bytes, headers: Any) -> None:
        fields = [b"%b: %b\r\n" % (name, value) for name, values in headers.getAllRawHeaders() for value in values]
        self._unsent += (b"%b %b %b\r\n" % (version, code, reason), *fields, b"\r\n")

    def write(self, data: bytes) -> None:
        self._unsent.append(data)

    def writeSequence(self, iovec: Iterable[bytes]) -> None:
        self._unsent += iovec

    def flush(self) -> None:
        """Twisted would first ask the event loop whether the socket has room, which it nearly always has."""
        if self._unsent:
            data, transport = b"".join(self._unsent), self.transport
            self._unsent.clear()
            if transport.connected and not (transport.dataBuffer or transport._tempDataLen):
                sent = transport.writeSomeData(data)
                data = data[sent:] if isinstance(sent, int) else data  # Twisted meets an error again, and acts on it
            transport.write(data)

    def requestDone(self, request: Request) -> None:
        self.flush()
        self.wait_in(IDLE)
        super().requestDone(request)  # type: ignore[no-untyped-call]

    def refuse(self, status: int, code: str, message: str) -> None:
        if self.is_refusing:
            return
        self.is_refusing = True
        self.wait_in(None)
        for request in self.requests:
            request.release()
        body = json.dumps({"error": {"code": code, "message": message}})
        head = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
        head += "\r\nRetry-After: 1" * (status == 503)
        self.transport.write(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{head}\r\n\r\n{body}".encode())
        # Closing at once would reset the connection, and a client that is still sending would never see the answer.
        self.transport.resumeProducing()
        asyncio.get_running_loop().call_later(LINGER_S, self.abort)

    def refuse_as_slow(self) -> None:
        pace = f"its head within {ARRIVAL_S} s, and its body at {MIN_BODY_BYTES_PER_S >> 10} KiB a second or more"
        self.refuse(408, "too_slow", f"The request came too slowly. Send {pace}.")

    def close_as_idle(self) -> None:
        self.transport.loseConnection()
        asyncio.get_running_loop().call_later(LINGER_S, self.abort)

    def abort(self) -> None:
        self.transport.abortConnection()

    def lineLengthExceeded(self, line: bytes) -> None:
        limits = f"{self.totalHeadersSize >> 10} KiB and {self.maxHeaders} fields"
        self.refuse(431, "too_large", f"A request's head may have at most {limits}.")

    def _respondToBadRequestAndDisconnect(self) -> None:
        if self._receivedHeaderSize > self.totalHeadersSize or self._receivedHeaderCount > self.maxHeaders:
            self.lineLengthExceeded(b"")
        else:
            self.refuse(400, "invalid", "The request is not well-formed HTTP.")

    def lineReceived(self, line: bytes) -> None:
        if not self.is_refusing:
            super().lineReceived(line)  # type: ignore[no-untyped-call]

    def _maybeChooseTransferDecoder(self, header: bytes, data: bytes) -> bool:
        try:
            return bool(super()._maybeChooseTransferDecoder(header, data))  # type: ignore[no-untyped-call]
        except ValueError:  # a length with more digits than Python reads
            return self._failChooseTransferDecoder()

    def _send100Continue(self) -> None:
        if not self.is_refusing:
            super()._send100Continue()  # type: ignore[no-untyped-call]

    def pauseProducing(self) -> None:
        super().pauseProducing()  # type: ignore[no-untyped-call]
        if not self.drained:
            self.drained = asyncio.Event()
            STALLED.add(self)

    def resumeProducing(self) -> None:
        self._release_writers()
        super().resumeProducing()  # type: ignore[no-untyped-call]

    def connectionLost(self, reason: Any = None) -> None:
        self.wait_in(None)
        self._release_writers()
        super().connectionLost(reason)  # type: ignore[no-untyped-call]

    def _release_writers(self) -> None:
        if self.drained:
            self.drained.set()
            self.drained = None
            STALLED.discard(self)


IDLE = Waiting(IDLE_S, Channel.close_as_idle)
UNFINISHED = Waiting(ARRIVAL_S, Channel.refuse_as_slow, MAX_UNFINISHED_REQUESTS)  # heads and small bodies
LARGE_BODIES = Waiting(ARRIVAL_S, Channel.refuse_as_slow)  # the rooms bound their number
STALLED = Waiting(STALLED_READER_S, Channel.abort)
