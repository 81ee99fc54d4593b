"""A transport together with the revision of MCP that was agreed on it."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import msgspec

from tenants.sources.base import CallError, unavailable
from tenants.sources.mcp.messages import Message
from tenants.sources.mcp.transport import VERSION_HEADER, SessionLost, Transport
from tenants.tasks import spawn

MODERN = "2026-07-28"
LATEST_WITH_HANDSHAKE = "2025-11-25"
_CLIENT = {"name": "codemode", "version": version("codemode-platform")}
_MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class _ToolsCapability(msgspec.Struct, rename="camel"):
    list_changed: bool | None = False


class _Capabilities(msgspec.Struct):
    tools: _ToolsCapability | None = None


class _Greeting(msgspec.Struct, rename="camel"):
    """The answer to `server/discover` or to `initialize`."""

    supported_versions: list[str] = []
    protocol_version: str = ""
    capabilities: _Capabilities | None = None


class Session:
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.version = ""
        self._announces_changes = False
        self._ids = itertools.count(1)

    async def discover(self) -> bool:
        """Open the session as of 2026-07-28, if the server has that revision."""
        self.version = MODERN
        greeting = _greeting(await self.request("server/discover", {}))
        if greeting and MODERN in greeting.supported_versions:
            self._open(greeting)
        return self.transport.is_open

    async def shake_hands(self) -> None:
        self.version = ""
        offer = {"protocolVersion": LATEST_WITH_HANDSHAKE, "capabilities": {}, "clientInfo": _CLIENT}
        answer = await self.request("initialize", offer)
        greeting = _greeting(answer)
        if not (greeting and greeting.protocol_version.isprintable() and greeting.protocol_version):
            reason = answer.error.message if answer.error else "its answer is not MCP"
            raise unavailable(self.transport.source, f"the handshake failed: {reason}")
        self.version = greeting.protocol_version
        await self._notify("notifications/initialized", {})
        self._open(greeting)

    async def request(self, method: str, params: dict[str, Any], headers: dict[str, str] | None = None) -> Message:
        headers = self._headers() | (headers or {})
        if self.version == MODERN:
            headers["Mcp-Method"] = method
            params = {**params, "_meta": _MODERN_META}
        request_id = next(self._ids)
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        try:
            return await self.transport.request(request, headers)
        except asyncio.CancelledError:
            if method == "tools/call" and self.version != MODERN:  # since then, hanging up says it
                spawn(self._withdraw(request_id))
            raise

    async def wait_for_sign_of_life(self) -> None:
        """Any outcome is one. Not a ping, which simple servers ignore."""
        with suppress(CallError, SessionLost):
            await self.request("tools/list", {})

    async def watch(self, on_change: Callable[[], None]) -> bool:
        if not self._announces_changes:
            return False
        relaying = asyncio.create_task(self._relay(on_change))
        try:
            if self.version != MODERN:
                return await self.transport.listen(self._headers())
            answer = await self.request("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
            return not answer.error
        except SessionLost:
            return True
        finally:
            relaying.cancel()

    async def _relay(self, on_change: Callable[[], None]) -> None:
        while await self.transport.tools_changed.wait():
            self.transport.tools_changed.clear()
            on_change()

    def _open(self, greeting: _Greeting) -> None:
        tools = greeting.capabilities and greeting.capabilities.tools
        self._announces_changes = bool(tools and tools.list_changed)
        self.transport.is_open = True

    def _headers(self) -> dict[str, str]:
        return {VERSION_HEADER: self.version} if self.version else {}

    async def _notify(self, method: str, params: dict[str, Any]) -> None:
        await self.transport.notify({"jsonrpc": "2.0", "method": method, "params": params}, self._headers())

    async def _withdraw(self, request_id: int) -> None:
        with suppress(CallError, SessionLost, TimeoutError):
            async with asyncio.timeout(5):
                await self._notify("notifications/cancelled", {"requestId": request_id})


def _greeting(answer: Message) -> _Greeting | None:
    try:
        return msgspec.json.decode(answer.result, type=_Greeting)
    except msgspec.DecodeError:
        return None
