"""Sources of kinds `mcp` and `stdio`."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

import msgspec

from tenants.effects import NOT_READ, Effect
from tenants.sources.base import MAX_TOOLS, Bearer, CallError, Connector, Listing, ToolCall, ToolListing, unavailable
from tenants.sources.config import McpConfig, SourceSpec, StdioConfig
from tenants.sources.egress import GuardedClient
from tenants.sources.mcp.messages import INVALID_PARAMS, METHOD_NOT_FOUND, Message, as_utf8, value_of
from tenants.sources.mcp.session import MODERN, Session
from tenants.sources.mcp.sse import SseTransport
from tenants.sources.mcp.stdio import SAYING, StdioTransport
from tenants.sources.mcp.streamable import Refused, StreamableTransport
from tenants.sources.mcp.transport import SessionLost
from tenants.tasks import spawn

LONG_WAIT_S = 1  # a call that is given up after this long raises the question whether the server still answers
SILENT_AFTER_S = 2
REPLACE_SILENT_AFTER_S = 30

# Takes 1e999, which would otherwise fail the whole list.
_decode_tool = msgspec.json.Decoder(float_hook=float).decode


class _Page(msgspec.Struct, rename="camel"):
    tools: list[msgspec.Raw]
    next_cursor: str | int | None = None


class _SessionConnector(Connector):
    """Keeps one session, and opens another when the server has lost it."""

    open_timeout_s: int

    def __init__(self, spec: SourceSpec, bearer: Bearer | None) -> None:
        super().__init__(spec, bearer)
        self._session: Session | None = None
        self._opening: asyncio.Task[Session | CallError] | None = None
        self._has_watched = False
        self._calls_under_way = 0
        self._checking: asyncio.Task[None] | None = None
        self._is_silent = False

    @abstractmethod
    async def _open(self, on_failure: AsyncExitStack) -> Session: ...

    async def list_tools(self, document: bytes | None) -> Listing:
        tools: list[ToolListing] = []
        cursors: set[str | int] = set()
        params: dict[str, Any] = {}
        while len(tools) <= MAX_TOOLS and len(cursors) <= MAX_TOOLS:
            answer = await self._request("tools/list", params)
            if answer.error and answer.error.code == METHOD_NOT_FOUND and not cursors:
                return Listing([], is_partial=True, warnings=["it offers no tools"])  # only resources or prompts
            page = self._page(answer)
            listed = (_decode_tool(as_utf8(tool)) for tool in page.tools)
            tools += (_listing(tool) for tool in listed if isinstance(tool, dict) and tool.get("name"))
            if not page.next_cursor:
                return Listing(tools)
            if page.next_cursor in cursors:
                return Listing(tools, is_partial=True, warnings=["its list of tools repeats a cursor"])
            cursors.add(page.next_cursor)
            params = {"cursor": page.next_cursor}
        raise CallError("too_large", f"Source {self.spec.name} has more than {MAX_TOOLS:,} tools.")

    async def call(self, call: ToolCall) -> bytes:
        if self._is_silent:
            raise unavailable(self.spec.name, "it has stopped answering")
        began = time.monotonic()
        self._calls_under_way += 1
        try:
            answer = await self._request("tools/call", {"name": call.own_name, "arguments": call.arguments}, call)
        except asyncio.CancelledError:
            if time.monotonic() - began > LONG_WAIT_S and self._session and not self._checking:
                self._checking = spawn(self._check_for_silence(self._session, call.effect))
            raise
        finally:
            self._calls_under_way -= 1
        if answer.error:
            invalid = answer.error.code == INVALID_PARAMS
            raise CallError("invalid_arguments" if invalid else "tool_error", answer.error.message)
        try:
            return value_of(answer.result)
        except msgspec.DecodeError as error:
            raise unavailable(self.spec.name, f"its answer is not a tool's result ({error})", in_doubt=True) from None

    async def watch(self, on_change: Callable[[], None]) -> bool:
        session = await self._current()
        if self._has_watched:
            on_change()  # for what changed while nobody listened
        self._has_watched = True
        return await session.watch(on_change)

    async def close(self) -> None:
        if self._checking:
            self._checking.cancel()
        if self._opening:
            self._opening.cancel()
            await asyncio.wait([self._opening])
        if self._session:
            await self._session.transport.close()

    async def _check_for_silence(self, session: Session, abandoned: Effect) -> None:
        """Tells a frozen server from a slow tool, so that later scripts need not wait out their own limits."""
        asking = asyncio.create_task(session.wait_for_sign_of_life())
        try:
            self._is_silent = not (await asyncio.wait([asking], timeout=SILENT_AFTER_S))[0]
            await asyncio.wait([asking], timeout=REPLACE_SILENT_AFTER_S)
            # A server that does one thing at a time may be busy with a write, which must not be cut short.
            if not asking.done() and not self._calls_under_way and abandoned is Effect.READ:
                await session.transport.close()
                session.transport.is_spent = True
        finally:
            asking.cancel()
            self._checking, self._is_silent = None, False

    def _page(self, answer: Message) -> _Page:
        if answer.error:
            raise unavailable(self.spec.name, f"it refused to list its tools: {answer.error.message}")
        try:
            return msgspec.json.decode(answer.result, type=_Page)
        except msgspec.DecodeError as error:
            raise unavailable(self.spec.name, f"its list of tools is malformed ({error})") from None

    async def _request(self, method: str, params: dict[str, Any], call: ToolCall | None = None) -> Message:
        for _ in range(2):
            session = await self._current()
            headers = _call_headers(call) if call and session.version == MODERN else None
            with suppress(SessionLost):
                return await session.request(method, params, headers)
        raise unavailable(self.spec.name, "it forgets each session at once", retry_after_s=0)

    async def _current(self) -> Session:
        if self._session and not self._session.transport.is_spent:
            return self._session
        if self._opening is None:  # all callers share one attempt, and its failure
            self._opening = spawn(self._try_opening())
        opened = await asyncio.shield(self._opening)
        if isinstance(opened, CallError):
            if opened.code == "authorization_required":
                raise CallError(opened.code, opened.message)
            # No tool was called, so none is in doubt.
            raise CallError("upstream_unavailable", opened.message, retry_after_s=opened.retry_after_s)
        return opened

    async def _try_opening(self) -> Session | CallError:
        try:
            async with AsyncExitStack() as on_failure, asyncio.timeout(self.open_timeout_s):
                self._session = await self._open(on_failure)
                on_failure.pop_all()
                return self._session
        except TimeoutError:
            return unavailable(self.spec.name, f"it did not answer in {self.open_timeout_s} s")
        except SessionLost:
            return unavailable(self.spec.name, "it hung up during the handshake", retry_after_s=0)
        except CallError as error:
            return error
        finally:
            self._opening = None


class McpConnector(_SessionConnector):
    open_timeout_s = 8

    def __init__(self, spec: SourceSpec, bearer: Bearer | None) -> None:
        super().__init__(spec, bearer)
        assert isinstance(spec.config, McpConfig)
        self._client = GuardedClient(spec.name, spec.config.url, spec.egress_allow, bearer)
        self._address = (spec.name, self._client, spec.config.url, spec.credentials.headers)

    async def _open(self, on_failure: AsyncExitStack) -> Session:
        """Tries the newest way first."""
        session = Session(StreamableTransport(*self._address))
        try:
            if await session.discover():
                return session
        except CallError as error:
            if not isinstance(error, Refused) and not error.in_doubt:
                raise  # nothing answers there, in any era
        try:
            await session.shake_hands()
        except Refused as refusal:
            if refusal.status not in (400, 404, 405):
                raise
            transport = SseTransport(*self._address)
            on_failure.push_async_callback(transport.close)
            if not await transport.is_offered():
                raise
            session = Session(transport)
            await session.shake_hands()
        return session

    async def close(self) -> None:
        await super().close()
        await self._client.close()


class StdioConnector(_SessionConnector):
    open_timeout_s = 50  # a launcher such as npx may first download the server

    async def _open(self, on_failure: AsyncExitStack) -> Session:
        config = self.spec.config
        assert isinstance(config, StdioConfig)
        transport = await StdioTransport.start(self.spec.name, config.command, self.spec.credentials.env, config.cwd)
        on_failure.push_async_callback(transport.close)
        session = Session(transport)
        # The older way goes first here: some servers exit on a request that comes before `initialize`.
        try:
            await session.shake_hands()
        except CallError:
            if transport.is_spent or not await session.discover():
                raise
        return session

    async def call(self, call: ToolCall) -> bytes:
        try:
            return await super().call(call)
        except CallError as error:
            if error.code == "upstream_unavailable":  # what a process printed is for the operator, who syncs it
                error.message = error.message.partition(SAYING)[0]
            raise


def _call_headers(call: ToolCall) -> dict[str, str]:
    from mcp.shared import inbound  # the SDK takes half a second to load, which `apply` and `sync` are spared

    parameters = inbound.mcp_param_headers(inbound.x_mcp_header_map(call.input_schema), call.arguments)
    return parameters | {"Mcp-Name": inbound.encode_header_value(call.own_name)}


def _listing(tool: dict[str, Any]) -> ToolListing:
    def field(name: str, kind: type) -> Any:
        return tool[name] if isinstance(tool.get(name), kind) else None

    return ToolListing(
        own_name=str(tool["name"]),
        description=field("description", str) or field("title", str) or "",
        input_schema=field("inputSchema", dict) or {"type": "object"},
        output_schema=field("outputSchema", dict),
        declared_effect=_declared_effect(field("annotations", dict) or {}),
    )


def _declared_effect(hints: dict[str, Any]) -> str:
    if hints.get("readOnlyHint") is True:
        return Effect.READ.value
    if isinstance(destructive := hints.get("destructiveHint"), bool):
        return Effect.DESTRUCTIVE.value if destructive else Effect.WRITE.value
    return NOT_READ if hints.get("readOnlyHint") is False else ""
