"""A server that can stop without failing a request that it has accepted."""

import asyncio
import ctypes
import select
import socket
import struct
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from codemode_platform.webserver import HttpServer, loop  # isort: skip  # it installs the reactor
from codemode_platform.connections import IDLE, Channel  # isort: skip
from daphne.server import reactor  # isort: skip
from daphne.ws_protocol import WebSocketProtocol  # isort: skip

HANDSHAKE_S = 0.05
FIRST_REQUEST_S = 2  # a new connection has this long to begin its request
NEXT_REQUEST_S = 0.1  # and one that was kept alive this long, in case its next is on the way

_SO_ATTACH_FILTER = 26
# Classic BPF over the TCP header: load the flags; if SYN is among them drop the packet, and otherwise keep it.
_DROP_SYN = ((0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, 0xFFFFFFFF))


class DrainingServer(HttpServer):
    def __init__(self, ready: Any) -> None:
        super().__init__(ready)
        self._is_draining = False
        self._used: WeakSet[Channel] = WeakSet()
        self._idle_since: WeakKeyDictionary[Channel, float] = WeakKeyDictionary()

    def protocol_connected(self, protocol: Any) -> None:
        super().protocol_connected(protocol)
        if channel := getattr(protocol, "channel", None):
            self._used.add(channel)

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        if self._is_draining and (channel := getattr(protocol, "channel", None)):
            channel.persistent = False
            protocol.setHeader(b"connection", b"close")
        await super().handle_reply(protocol, message)

    async def begin_draining(self) -> None:
        """Closing a listening socket resets the connections that wait in it, whose requests may be sent already."""
        self._is_draining = True
        listening = self._port.socket
        _ignore_new_connections(listening)
        await asyncio.sleep(HANDSHAKE_S)
        waiting = select.poll()
        waiting.register(listening, select.POLLIN)
        gives_up_at = loop.time() + FIRST_REQUEST_S
        while waiting.poll(0) and loop.time() < gives_up_at:
            await asyncio.sleep(0)
        self.stop_accepting()

    def close_idle(self) -> bool:
        """Close what carries no request. Returns whether everything is closed, and every reply has left."""
        is_drained = not reactor.getWriters()
        for protocol, details in list(self.connections.items()):
            if "disconnected" not in details:
                is_drained = False
                if isinstance(protocol, WebSocketProtocol) and protocol.state == protocol.STATE_OPEN:
                    protocol.serverClose()
        for transport in reactor.getReaders():
            channel = getattr(transport, "protocol", None)
            is_drained &= not isinstance(channel, Channel)
            if isinstance(channel, Channel) and channel.waiting is IDLE:
                idle_s = loop.time() - self._idle_since.setdefault(channel, loop.time())
                if idle_s > (NEXT_REQUEST_S if channel in self._used else FIRST_REQUEST_S):
                    channel.close_as_idle()
        return is_drained


def _ignore_new_connections(listening: socket.socket) -> None:
    """Their clients try again a second later, and are then refused outright, before they have sent anything."""
    if sys.platform == "linux":
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _DROP_SYN))
        where = struct.pack("HP", len(_DROP_SYN), ctypes.addressof(program))
        with suppress(OSError):
            listening.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, where)
