"""Outbound HTTP. Every connection is judged at the last moment, by the address that its socket is about to reach."""

import asyncio
import errno
import socket
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from urllib.parse import urljoin, urlsplit

import aiohttp
from yarl import URL

from tenants.allowlist import Allowlist
from tenants.sources.addresses import origin_of
from tenants.sources.base import Bearer, result_too_large, unavailable
from tenants.tracing import with_traceparent

CONNECT_TIMEOUT_S = 5
MAX_CONNECTIONS = 1024  # to one source
MAX_REDIRECTS = 5
LARGE_BODY_BYTES = 256 * 2**10
MAX_LARGE_BODIES = 8
# Servers commonly drop an idle connection after 5 s, and a write sent just then would be in doubt.
KEEP_ALIVE_S = 4
USER_AGENT = f"codemode/{version('codemode-platform')}"


class GuardedClient:
    """A pool of connections to one origin. It follows no redirect elsewhere, so credentials cannot stray."""

    def __init__(self, source: str, url: str, egress_allow: Iterable[str], bearer: Bearer | None = None) -> None:
        self._bearer = bearer
        self._source = source
        self._url = url
        self._origin = origin_of(url)
        self._host = urlsplit(url).hostname or ""
        self._allowlist = Allowlist(egress_allow)
        self._large_bodies = asyncio.Semaphore(MAX_LARGE_BODIES)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=MAX_CONNECTIONS, keepalive_timeout=KEEP_ALIVE_S, socket_factory=self._guarded_socket
            ),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),  # a cookie set for one caller must not serve the next
            headers={"User-Agent": USER_AGENT},
            skip_auto_headers=["Content-Type"],
            middlewares=[_send_once],
        )

    def _guarded_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if not self._allowlist.permits(self._host, str(address[0])):
            raise OSError(
                errno.EACCES,
                f"{address[0]} is not a public address. The operator can allow it "
                "in CODEMODE_EGRESS_ALLOW (for all tenants) or in limits.egress_allow (for this one)",
            )
        return socket.socket(family, kind, protocol)

    @asynccontextmanager
    async def request(
        self, method: str, url: str | URL, headers: Mapping[str, str], body: bytes | None = None, *, follow: bool = True
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A network failure, also while the response is read, becomes a CallError.

        `follow` is whether to follow a 307 or 308. A URL object is sent as it is, while a string is quoted afresh.
        """
        with self._network_errors():
            for _ in range(MAX_REDIRECTS + 1):
                if url != self._url and (origin := origin_of(str(url))) != self._origin:
                    raise unavailable(self._source, f"it points to {origin}, which is not its own origin")
                async with await self._send(method, URL(url), with_traceparent(headers), body) as response:
                    if not follow or response.status not in (307, 308) or "Location" not in response.headers:
                        yield response
                        return
                    url = urljoin(str(url), response.headers["Location"])
        raise unavailable(self._source, "it redirects in a loop")

    async def _send(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> aiohttp.ClientResponse:
        async def send(headers: Mapping[str, str]) -> aiohttp.ClientResponse:
            if self._session.closed:
                raise unavailable(self._source, "its connection was closed")
            return await self._session.request(method, url, headers=headers, data=body, allow_redirects=False)

        if self._bearer is None:
            return await send(headers)
        others = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        token = await self._bearer.token()
        response = await send(others | {"Authorization": f"Bearer {token}"})
        if response.status != 401:
            return response
        response.release()  # it was refused, so sending it again repeats no write
        return await send(others | {"Authorization": f"Bearer {await self._bearer.token(rejected=token)}"})

    async def chunks(self, response: aiohttp.ClientResponse, max_bytes: int | None) -> AsyncGenerator[bytes, None]:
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

    async def read(self, response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
        if response.content.is_eof() and response.content.total_bytes <= max_bytes:
            return response.content.read_nowait()
        return b"".join([chunk async for chunk in self.chunks(response, max_bytes)])

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorError as error:
            is_lasting = isinstance(error, aiohttp.ClientSSLError) or error.os_error.errno == errno.EACCES
            retry = None if is_lasting else 0
            reason = getattr(error, "certificate_error", None) or error.os_error.strerror or error.os_error
            if error.os_error.errno == errno.ECONNREFUSED:
                reason = f"nothing listens on port {error.port}"
            raise unavailable(self._source, f"cannot connect to {self._host}: {reason}", retry_after_s=retry) from None
        except aiohttp.ConnectionTimeoutError:
            raise unavailable(self._source, f"{self._host} accepted no connection in {CONNECT_TIMEOUT_S} s") from None
        except aiohttp.ClientError as error:
            raise unavailable(
                self._source, f"the connection broke ({type(error).__name__})", in_doubt=True, retry_after_s=0
            ) from None

    async def close(self) -> None:
        await self._session.close()


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """aiohttp resends a GET, PUT or DELETE after these errors, though the server may have acted on it."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise  # nothing was sent
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError from error


def retry_after_s(response: aiohttp.ClientResponse) -> float | None:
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
