"""Sources of kind `mcp`."""

import asyncio
import itertools
from importlib.metadata import version
from typing import Any

import msgspec
from mcp.shared.inbound import encode_header_value, mcp_param_headers, x_mcp_header_map

from tenants.effects import NOT_READ, Effect
from tenants.sources.base import MAX_TOOLS, CallError, Connector, ToolCall, ToolListing
from tenants.sources.config import McpConfig, SourceSpec
from tenants.sources.egress import GuardedClient
from tenants.sources.mcp.messages import Message, decode_message, value_of
from tenants.sources.mcp.streamable import Refused, StreamableTransport

MODERN = "2026-07-28"
LATEST_WITH_HANDSHAKE = "2025-11-25"
HANDSHAKE_TIMEOUT_S = 10
CLIENT = {"name": "codemode", "version": version("codemode-platform")}
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientInfo": CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
INVALID_PARAMS = -32602


class _Page(msgspec.Struct, rename="camel"):
    tools: list[Any]
    next_cursor: str | None = None


class McpConnector(Connector):
    def __init__(self, spec: SourceSpec) -> None:
        super().__init__(spec)
        assert isinstance(spec.config, McpConfig)
        self._url = spec.config.url
        self._client = GuardedClient(spec.name, self._url, spec.egress_allow)
        self._transport: StreamableTransport | None = None
        self._connecting = asyncio.Lock()
        self._version = MODERN
        self._ids = itertools.count(1)

    async def list_tools(self) -> list[ToolListing]:
        tools: list[ToolListing] = []
        cursors: set[str] = set()
        params: dict[str, Any] = {}
        while len(tools) <= MAX_TOOLS and len(cursors) <= MAX_TOOLS:
            answer = await self._request("tools/list", params, {})
            if answer.error:
                raise self._client.unavailable(f"it refused to list its tools: {answer.error.message}")
            page = msgspec.json.decode(answer.result, type=_Page)
            tools += (_listing(tool) for tool in page.tools if isinstance(tool, dict) and tool.get("name"))
            if not page.next_cursor:
                return tools
            if page.next_cursor in cursors:
                raise self._client.unavailable("its list of tools runs in a circle")
            cursors.add(page.next_cursor)
            params = {"cursor": page.next_cursor}
        raise CallError("too_large", f"Source {self.spec.name} has more than {MAX_TOOLS:,} tools.")

    async def call(self, call: ToolCall) -> bytes:
        if self._transport is None:
            await self._connect()
        headers = {}
        if self._version == MODERN:
            headers = mcp_param_headers(x_mcp_header_map(call.input_schema), call.arguments)
            headers["Mcp-Name"] = encode_header_value(call.own_name)
        answer = await self._request("tools/call", {"name": call.own_name, "arguments": call.arguments}, headers)
        if answer.error:
            invalid = answer.error.code == INVALID_PARAMS
            raise CallError("invalid_arguments" if invalid else "tool_error", answer.error.message)
        try:
            return value_of(answer.result)
        except msgspec.DecodeError as error:
            raise self._client.unavailable(f"its answer is not a tool's result ({error})", in_doubt=True) from None

    async def close(self) -> None:
        if self._transport:
            await self._transport.close()
        await self._client.close()

    async def _request(self, method: str, params: dict[str, Any], headers: dict[str, str]) -> Message:
        transport = self._transport or await self._connect()
        try:
            try:
                return await self._exchange(transport, method, params, headers)
            except Refused as refusal:
                if refusal.status in (400, 404) and self._transport is transport:
                    self._transport = None  # the server may have restarted, even as another version
                if not (transport.has_session and refusal.is_for_unknown_session):
                    raise
            return await self._exchange(await self._connect(), method, params, headers)
        except Refused as refusal:
            raise self._explain(refusal) from None

    async def _exchange(
        self, transport: StreamableTransport, method: str, params: dict[str, Any], headers: dict[str, str]
    ) -> Message:
        if method != "initialize":
            headers = {**headers, "MCP-Protocol-Version": self._version}
        if self._version == MODERN:
            headers["Mcp-Method"] = method
            params = {**params, "_meta": MODERN_META}
        try:
            request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
            answer = await transport.send(request, headers)
        except (msgspec.DecodeError, RecursionError):
            raise self._client.unavailable("it does not answer in MCP; check its url", in_doubt=True) from None
        assert answer is not None
        return answer

    async def _connect(self) -> StreamableTransport:
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT_S), self._connecting:
                if self._transport is None:
                    transport = StreamableTransport(self._client, self._url, self.spec.credentials.headers)
                    if not await self._is_modern(transport):
                        await self._shake_hands(transport)
                    self._transport = transport
                return self._transport
        except TimeoutError:
            raise self._client.unavailable(f"it did not answer in {HANDSHAKE_TIMEOUT_S} s") from None
        except Refused as refusal:
            raise CallError("upstream_unavailable", self._explain(refusal).message) from None
        except CallError as error:
            raise CallError("upstream_unavailable", error.message) from None  # no tool was called, so none is in doubt

    async def _is_modern(self, transport: StreamableTransport) -> bool:
        self._version = MODERN
        try:
            answer = await self._exchange(transport, "server/discover", {}, {})
            return not answer.error and MODERN in msgspec.json.decode(answer.result).get("supportedVersions", ())
        except (Refused, msgspec.DecodeError):
            return False

    async def _shake_hands(self, transport: StreamableTransport) -> None:
        self._version = LATEST_WITH_HANDSHAKE
        offer = {"protocolVersion": self._version, "capabilities": {}, "clientInfo": CLIENT}
        answer = await self._exchange(transport, "initialize", offer, {})
        if answer.error or not answer.result:
            raise self._client.unavailable(f"it refused the handshake: {answer.error and answer.error.message}")
        self._version = str(msgspec.json.decode(answer.result).get("protocolVersion", self._version))
        initialized = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        await transport.send(initialized, {"MCP-Protocol-Version": self._version})

    def _explain(self, refusal: Refused) -> CallError:
        try:
            error = decode_message(refusal.body).error
        except msgspec.DecodeError:
            error = None
        reason = f"it answered HTTP {refusal.status}" + (f" ({error.message})" if error else "")
        if refusal.status in (401, 403):
            reason += "; an admin should check its credentials"
        return self._client.unavailable(reason, in_doubt=refusal.status >= 500 and refusal.status != 503)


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
