"""The reply to a call that the shortcut answers."""

import asyncio

from starlette.types import Receive, Send

WATCH_AFTER_S = 0.05  # most scripts end sooner, and are spared a task that waits for a disconnect
PING_INTERVAL_S = 15  # keeps a proxy from closing the connection of a long script

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


class Reply:
    """One JSON body, or a stream after a notification or a long wait. A disconnect cancels the request's task."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._is_stream = False
        self._events: list[bytes] = []
        self._request = asyncio.current_task()
        self._silence: asyncio.Timeout | None = None  # while `_watch` has nothing to send
        self._watching: asyncio.Handle | asyncio.Task[None]
        self._watching = asyncio.get_running_loop().call_later(WATCH_AFTER_S, self._start_watching)

    def notify(self, json: bytes) -> None:
        """Returns at once, since a slow client must not hold up the work."""
        self._events.append(_event(json))
        if self._silence and not self._silence.expired():
            self._silence.reschedule(0)

    def stop_watching(self) -> None:
        self._watching.cancel()

    async def finish(self, json: bytes) -> None:
        if self._is_stream or self._events:
            self._events.append(_event(json))
            await self._send_events(is_last=True)
        else:
            headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(json))]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
            await self._send({"type": "http.response.body", "body": json})

    def _start_watching(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while not await self._has_disconnected():
            await self._send_events(is_last=False)
        if self._request:
            self._request.cancel()

    async def _has_disconnected(self) -> bool:
        """Waits for that, until there is something to send."""
        try:
            async with asyncio.timeout(0 if self._events else PING_INTERVAL_S) as self._silence:
                return bool((await self._receive())["type"] == "http.disconnect")
        except TimeoutError:
            return False
        finally:
            self._silence = None

    async def _send_events(self, *, is_last: bool) -> None:
        if not self._is_stream:
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            self._is_stream = True
        body, self._events = b"".join(self._events) or b": ping\r\n\r\n", []
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})


def _event(json: bytes) -> bytes:
    return b"event: message\r\ndata: %b\r\n\r\n" % json
