"""HTTP requests to one origin, on aiohttp's pool and parser.

Its ClientSession is left out. That takes four times the work for a small request, and resends a GET, PUT or DELETE
on a broken connection, though the server may have acted on it.
"""

import asyncio
import socket
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from importlib.metadata import version

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.helpers import HeadersMixin
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_writer import _serialize_headers  # refuses a line break or control character in any of them
from multidict import CIMultiDict
from yarl import URL

from tenants.sources.compression import ENCODINGS, Decompressed

CONNECT_TIMEOUT_S = 5
MAX_CONNECTIONS = 1024
# Servers commonly drop an idle connection after 5 s, and a write sent just then would be in doubt.
KEEP_ALIVE_S = 4
LARGE_REQUEST_BYTES = 64 * 2**10  # a server may refuse a larger one before it has read it all
USER_AGENT = f"codemode/{version('codemode-platform')}"

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S)
_USUALLY_BODILESS = ("GET", "HEAD", "OPTIONS", "TRACE")


class Response(HeadersMixin):
    """Holds its connection until `release`."""

    def __init__(
        self, url: URL, request_bytes: int, head: RawResponseMessage, content: aiohttp.StreamReader, held: Connection
    ) -> None:
        self.url = url
        self.status = head.code
        self.reason = head.reason
        self.headers = self._headers = head.headers
        self.raw_headers = head.raw_headers
        self.content: aiohttp.StreamReader | Decompressed = content
        if head.compression and content is not aiohttp.EMPTY_PAYLOAD:
            is_framed = bool(head.chunked) or "Content-Length" in head.headers
            self.content = Decompressed(content, head.compression, may_be_empty=is_framed)
        self._connection = held
        self._was_request_large = request_bytes > LARGE_REQUEST_BYTES

    def release(self) -> None:
        """The connection is used again only if the reply has passed in full, and no request would wait behind ours."""
        if transport := self._connection.transport:
            if self._was_request_large and self.status >= 400:
                transport.abort()  # the rest may never be read, and TLS does not tell whether there is any
            elif transport.get_write_buffer_size():
                transport.close()  # which sends the rest first: a server may accept a body before it reads it
        self._connection.release()


class _Protocol(ResponseHandler):
    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        """aiohttp tells only whoever waits for a head of a malformed chunk, and leaves the body's reader waiting."""
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError())
        super().set_exception(exc, *cause)


class Origin:
    """Sends each request once, keeps no cookie and follows no redirect. Raises aiohttp.ClientError."""

    def __init__(self, url: URL, socket_factory: Callable[[aiohttp.AddrInfoType], socket.socket]) -> None:
        self._pool = aiohttp.TCPConnector(
            limit=MAX_CONNECTIONS, keepalive_timeout=KEEP_ALIVE_S, socket_factory=socket_factory
        )
        loop = asyncio.get_running_loop()
        self._pool._factory = partial(_Protocol, loop)  # type: ignore[assignment]
        self._target = aiohttp.ClientRequest("GET", url.origin(), loop=loop)
        self._headers = CIMultiDict({**self._target.headers, "User-Agent": USER_AGENT})  # Host and Accept too
        self._headers["Accept-Encoding"] = ", ".join(ENCODINGS)

    async def send(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None) -> Response:
        """Returns once the reply's head has come."""
        fields = self._headers.copy()
        fields.update(headers)
        if body is not None or method not in _USUALLY_BODILESS:
            fields["Content-Length"] = str(len(body or b""))
        request = _serialize_headers(f"{method} {url.raw_path_qs} HTTP/1.1", fields) + (body or b"")
        connection = await self._connect()
        protocol, transport = connection.protocol, connection.transport
        try:
            if protocol is None or transport is None or transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            protocol.set_response_params(skip_payload=method == "HEAD", read_until_eof=True, auto_decompress=False)
            transport.write(request)
            head, content = await protocol.read()
            while head.code < 200:  # such as 103 Early Hints
                if head.code == HTTPStatus.SWITCHING_PROTOCOLS:
                    raise aiohttp.ClientPayloadError
                head, content = await protocol.read()
        except BaseException as error:
            if transport:
                transport.abort()
            connection.close()
            if isinstance(error, HttpProcessingError):
                raise aiohttp.ClientPayloadError from error
            raise
        return Response(url, len(request), head, content, connection)

    async def close(self) -> None:
        await self._pool.close()

    async def _connect(self) -> Connection:
        while True:
            try:
                connection = await self._pool.connect(self._target, [], _TIMEOUT)
            except TimeoutError as error:
                raise aiohttp.ConnectionTimeoutError from error
            # What came while it was idle, such as a 408, would be taken for the reply, and that for the next caller's.
            if not (connection.protocol and len(connection.protocol)):
                return connection
            connection.close()
