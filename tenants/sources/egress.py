"""Outbound HTTP. Every connection is judged at the last moment, by the address that its socket is about to reach."""

import asyncio
import errno
import socket
from collections.abc import AsyncGenerator, Coroutine, Iterable, Mapping
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urljoin, urlsplit

import aiohttp
from yarl import URL

from tenants.allowlist import Allowlist
from tenants.sources.addresses import origin_of
from tenants.sources.base import Bearer, CallError, result_too_large, unavailable
from tenants.sources.compression import UnaskedEncoding
from tenants.sources.http import CONNECT_TIMEOUT_S, Origin, Response
from tenants.tracing import with_traceparent

MAX_REDIRECTS = 5
LARGE_BODY_BYTES = 256 * 2**10
MAX_LARGE_BODIES = 8


class GuardedClient:
    """A pool of connections to one origin. It follows no redirect elsewhere, so credentials cannot stray."""

    def __init__(self, source: str, url: str, egress_allow: Iterable[str], bearer: Bearer | None = None) -> None:
        self._bearer = bearer
        self._source = source
        self._url = url
        self._origin_name = origin_of(url)
        self._host = urlsplit(url).hostname or ""
        self._allowlist = Allowlist(egress_allow)
        self._large_bodies = asyncio.Semaphore(MAX_LARGE_BODIES)
        self._origin: Origin | None = None
        self._is_closed = False

    def _guarded_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not self._allowlist.permits(self._host, str(address[0])):
            raise OSError(
                errno.EACCES,
                f"{address[0]} is not a public address. The operator can allow it "
                "in CODEMODE_EGRESS_ALLOW (for all tenants) or in limits.egress_allow (for this one)",
            )
        return socket.socket(family, kind, protocol)

    def request(
        self, method: str, url: str | URL, headers: Mapping[str, str], body: bytes | None = None, *, follow: bool = True
    ) -> "_Exchange":
        """For `async with`. A network failure, also while the response is read, becomes a CallError.

        `follow` is whether to follow a 307 or 308. A URL object is sent as it is, while a string is quoted afresh.
        """
        return _Exchange(self, self._fetch(method, url, with_traceparent(headers), body, follow))

    async def _fetch(
        self, method: str, url: str | URL, headers: Mapping[str, str], body: bytes | None, follow: bool
    ) -> Response:
        send = self._send_with_token if self._bearer else self._send
        for _ in range(MAX_REDIRECTS + 1):
            if url != self._url and (origin := origin_of(str(url))) != self._origin_name:
                raise unavailable(self._source, f"it points to {origin}, which is not its own origin")
            response = await send(method, URL(url), headers, body)
            if not follow or response.status not in (307, 308) or "Location" not in response.headers:
                return response
            response.release()
            url = urljoin(str(url), response.headers["Location"])
        raise unavailable(self._source, "it redirects in a loop")

    async def _send_with_token(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None) -> Response:
        assert self._bearer
        others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        token = await self._bearer.token()
        response = await self._send(method, url, others | {"Authorization": f"Bearer {token}"}, body)
        if response.status != 401:
            return response
        response.release()  # it was refused, so sending it again repeats no write
        token = await self._bearer.token(rejected=token)
        return await self._send(method, url, others | {"Authorization": f"Bearer {token}"}, body)

    async def _send(self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None) -> Response:
        if self._is_closed:
            raise unavailable(self._source, "its connection was closed")
        self._origin = self._origin or Origin(url, self._guarded_socket)
        try:
            return await self._origin.send(method, url, headers, body)
        except aiohttp.ClientError as error:
            raise self.failure(error) from None

    async def chunks(self, response: Response, max_bytes: int | None) -> AsyncGenerator[bytes, None]:
        """The body as it arrives. Only a few large ones are read at once: the rest wait in the network, not here.

        `max_bytes` is None for a lasting stream, whose reader bounds each message.
        """
        size = 0
        async with AsyncExitStack() as slot:
            async for chunk in response.content.iter_any():
                if max_bytes is not None:
                    if size <= LARGE_BODY_BYTES < size + len(chunk):
                        await slot.enter_async_context(self._large_bodies)
                    if (size := size + len(chunk)) > max_bytes:
                        raise result_too_large()
                yield chunk

    async def read(self, response: Response, max_bytes: int) -> bytes:
        content = response.content
        if isinstance(content, aiohttp.StreamReader) and content.is_eof() and content.total_bytes <= max_bytes:
            return content.read_nowait()
        return b"".join([chunk async for chunk in self.chunks(response, max_bytes)])

    def failure(self, error: BaseException) -> CallError:
        if isinstance(error, aiohttp.ClientConnectorError):
            is_lasting = isinstance(error, aiohttp.ClientSSLError) or error.os_error.errno == errno.EACCES
            retry = None if is_lasting else 0
            reason = getattr(error, "certificate_error", None) or error.os_error.strerror or error.os_error
            if error.os_error.errno == errno.ECONNREFUSED:
                reason = f"nothing listens on port {error.port}"
            return unavailable(self._source, f"cannot connect to {self._host}: {reason}", retry_after_s=retry)
        if isinstance(error, aiohttp.ConnectionTimeoutError):
            return unavailable(self._source, f"{self._host} accepted no connection in {CONNECT_TIMEOUT_S} s")
        if isinstance(error, UnaskedEncoding):
            return unavailable(self._source, f"its reply is encoded as {error}, which cannot be read", in_doubt=True)
        reason = f"the connection broke ({type(error).__name__})"
        return unavailable(self._source, reason, in_doubt=True, retry_after_s=0)

    async def close(self) -> None:
        self._is_closed = True
        if self._origin:
            await self._origin.close()


class _Exchange:
    __slots__ = ("_client", "_fetching", "_response")

    def __init__(self, client: GuardedClient, fetching: Coroutine[Any, Any, Response]) -> None:
        self._client = client
        self._fetching = fetching

    async def __aenter__(self) -> Response:
        self._response = await self._fetching
        return self._response

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._response.release()
        if isinstance(error, aiohttp.ClientError):
            raise self._client.failure(error) from None


def retry_after_s(response: Response) -> float | None:
    """For CallError: None unless the status is of a failure that may pass."""
    if response.status not in (408, 429, 502, 503, 504):
        return None
    asked = response.headers.get("Retry-After", "").strip()
    try:
        seconds = (
            int(asked) if asked.isdecimal() else (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds()
        )
    except (ValueError, TypeError):
        return 0
    return min(max(0, seconds), 10**9)
