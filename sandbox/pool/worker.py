"""The server's handle on one worker process."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Protocol, cast

from sandbox.pool import scheduling
from sandbox.worker.protocol import FROM_WORKER, Frame, FrameReader, Kind, ProtocolError, pack

STAY_AWAKE_S = 0.0005
COLD_AFTER_S = 0.002  # by when other work may have pushed its memory out of the processor's caches


class Shape(NamedTuple):
    """What is fixed when a worker is forked."""

    engine: str
    memory_limit_mb: int


class Listener(Protocol):
    def frame_received(self, frame: Frame) -> None:
        """Raises ProtocolError."""

    def worker_lost(self, reason: str) -> None: ...

    def worker_evicted(self) -> None: ...

    @property
    def kept_bytes(self) -> int: ...


class Worker(asyncio.Protocol):
    def __init__(self, pid: int, shape: Shape, reap: Callable[["Worker"], None]) -> None:
        self.pid = pid
        self.shape = shape
        self.owner: str | None = None  # the only caller that may use it again
        self.listener: Listener | None = None
        self.has_spare_core: Callable[[], bool] = lambda: False
        self.is_alive = True
        self.idle_since = time.monotonic()
        self._reap = reap
        self._reader = FrameReader(FROM_WORKER)
        self._transport: asyncio.Transport | None = None
        self._loop = asyncio.get_running_loop()
        self._awake_until = 0.0
        self._is_keeping_awake = False
        self._woken_at = 0.0
        self._barred_core: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if not self.is_alive:
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        self._awake_until = 0
        try:
            for frame in self._reader.feed(data):
                if self.listener is None:
                    raise ProtocolError("a frame outside any run")
                self.listener.frame_received(frame)
        except ProtocolError as error:
            self.kill(f"it sent {error}")

    def connection_lost(self, error: Exception | None) -> None:
        self.kill("its process ended")

    def send(self, frame: bytes) -> None:
        if self.is_alive and self._transport and not self._transport.is_closing():
            self._transport.write(frame)

    @property
    def is_cold(self) -> bool:
        return time.monotonic() - max(self.idle_since, self._woken_at) > COLD_AFTER_S

    def wake(self) -> None:
        self._woken_at = time.monotonic()
        self.send(pack(Kind.WAKE))

    def keep_off(self, core: int | None) -> None:
        """None lets it use every core again."""
        if self.is_alive and core != self._barred_core:
            self._barred_core = core
            scheduling.keep_off(self.pid, core)

    def stay_awake(self) -> None:
        """Keep the event loop from sleeping until the worker answers: waking a core takes longer than most steps."""
        if self.has_spare_core():
            self._awake_until = time.monotonic() + STAY_AWAKE_S
            if not self._is_keeping_awake:
                self._keep_awake()

    def _keep_awake(self) -> None:
        self._is_keeping_awake = time.monotonic() < self._awake_until
        if self._is_keeping_awake:
            self._loop.call_soon(self._keep_awake)

    @property
    def unsent_bytes(self) -> int:
        return self._transport.get_write_buffer_size() if self._transport else 0

    @property
    def bytes_in_server(self) -> int:
        """What the server holds on this worker's behalf."""
        return self.unsent_bytes + self._reader.buffered_bytes + (self.listener.kept_bytes if self.listener else 0)

    def evict(self) -> None:
        """Kill it for the memory that it holds."""
        if self.listener:
            self.listener.worker_evicted()
        self.kill()

    def kill(self, reason: str = "") -> None:
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self._reap(self)
            self.forget(reason)

    def forget(self, reason: str) -> None:
        """Let go without a signal: once the fork server is gone, the pid may be a stranger's."""
        self.is_alive = False
        if self._transport:
            self._transport.abort()
        if listener := self.listener:
            self.listener = None
            listener.worker_lost(reason)
