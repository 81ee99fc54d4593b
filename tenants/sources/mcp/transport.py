"""What carries MCP messages to a server and back."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec

from tenants.sources.base import CallError, unavailable
from tenants.sources.mcp.messages import METHOD_NOT_FOUND, Message, decode_message
from tenants.tasks import spawn

VERSION_HEADER = "MCP-Protocol-Version"
TOOLS_CHANGED = "notifications/tools/list_changed"


class SessionLost(Exception):
    """The request was not acted on, and can be made again on a new connection."""


class Transport(ABC):
    """One session with a server. Its methods fail with CallError."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.is_open = False  # the handshake is done
        self.is_spent = False  # a new request needs a new transport
        self.tools_changed = asyncio.Event()

    @abstractmethod
    async def request(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> Message:
        """May also raise SessionLost."""

    @abstractmethod
    async def notify(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        """Send what expects no answer."""

    @abstractmethod
    async def listen(self, headers: Mapping[str, str]) -> bool:
        """Take the server's own messages until it stops sending them. False if it never will."""

    @abstractmethod
    async def close(self) -> None: ...

    def _take_unasked(self, message: Message, headers: Mapping[str, str]) -> None:
        if message.method == TOOLS_CHANGED:
            self.tools_changed.set()
        elif message.method and message.id is not None:
            spawn(self._answer(message, headers))

    async def _answer(self, request: Message, headers: Mapping[str, str]) -> None:
        """A server may ping its client. No other request applies to a client without capabilities."""
        unknown = {"error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}
        answer = {"jsonrpc": "2.0", "id": request.id, **({"result": {}} if request.method == "ping" else unknown)}
        try:
            await self.notify(answer, {name: value for name, value in headers.items() if name == VERSION_HEADER})
        except (CallError, SessionLost):
            return  # that is no verdict on any request of ours


class SharedStreamTransport(Transport):
    """For transports on which every answer arrives in one stream, to be matched with its request by id."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._waiting: dict[object, asyncio.Future[Message]] = {}
        self._ended = asyncio.Event()

    async def request(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> Message:
        if self.is_spent:
            raise SessionLost
        answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._waiting[message["id"]] = answer
        try:
            await self.notify(message, headers)
            return await answer
        finally:
            del self._waiting[message["id"]]
            if answer.done() and not answer.cancelled():
                answer.exception()  # the send may have failed with an error of its own

    async def listen(self, headers: Mapping[str, str]) -> bool:
        await self._ended.wait()
        return True

    def _take(self, data: bytes) -> None:
        try:
            message = decode_message(data)
        except (msgspec.DecodeError, RecursionError):
            return  # many servers print their logs among their messages
        if message.method:
            self._take_unasked(message, {})
        elif (answer := self._waiting.get(message.id)) and not answer.done():
            answer.set_result(message)

    def _end(self, reason: str) -> None:
        self.is_spent = True
        self._ended.set()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(unavailable(self.source, reason, in_doubt=True, retry_after_s=0))
