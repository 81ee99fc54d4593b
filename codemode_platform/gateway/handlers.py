"""The MCP server. One serves every tenant: each request carries its caller."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from itertools import count
from typing import Any, Literal, get_args

import mcp_types as types
from django.db import DatabaseError
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.inbound import validate_mcp_param_headers
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.types import Scope

from codemode_platform.gateway.access import CALLER
from codemode_platform.gateway.cancelling import Cancellations
from codemode_platform.gateway.changes import tool_list_changes
from codemode_platform.gateway.listing import INSTRUCTIONS, list_tools
from codemode_platform.gateway.spans import request_span
from sandbox.executor import Executor
from sandbox.outcome import Failure, Outcome
from sandbox.worker.protocol import Returned
from tenants import progress
from tenants.callers import KEY_REFUSED, Caller
from tenants.catalog.tool import CatalogTool
from tenants.catalog.view import DISCOVERY_TOOLS, CatalogView
from tenants.sources.base import CallError

MetaTool = Literal["execute", "search", "get_schema"]
Context = ServerRequestContext[Any, Any]


class Handlers:
    def __init__(self, executor: Executor, stopping: asyncio.Event) -> None:
        self._executor = executor
        self._stopping = stopping
        self._cancellations = Cancellations(executor.link)

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            "codemode",
            version=version("codemode-platform"),
            instructions=INSTRUCTIONS,
            get_tool_input_schema=lambda name: None,  # or the SDK would list the tools at every call
            on_list_tools=self._list_tools,
            on_subscriptions_listen=self._listen,
        )
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call_tool)
        server.add_notification_handler("notifications/cancelled", types.CancelledNotificationParams, self._cancel)
        return server

    async def _view(self, caller: Caller) -> CatalogView:
        try:
            access = await self._executor.registry.access(caller)
        except DatabaseError:
            raise MCPError(types.INTERNAL_ERROR, "The database is unavailable. Retry shortly.") from None
        if access is None:
            raise MCPError(types.INVALID_REQUEST, KEY_REFUSED)
        return access[1]

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        tools = list_tools(await self._view(_caller(context)))
        return types.ListToolsResult.model_validate({"tools": tools, "cacheScope": "private", "ttlMs": 0})

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> dict[str, Any]:
        assert context.request, "every transport is HTTP"
        scope, name, arguments = context.request.scope, params.name, params.arguments or {}
        async with _progress(context) as report:
            if name in get_args(MetaTool):
                result = await self.call_meta_tool(scope, context.request_id, name, arguments, context.meta, report)
            else:
                with progress.reported_to(report):
                    result = await self._call_directly(context, name, arguments)
        return result | {"resultType": "complete"}

    async def call_meta_tool(
        self,
        scope: Scope,
        request_id: object,
        name: str,
        arguments: dict[str, Any],
        meta: Mapping[str, Any] | None,
        report: progress.Listener | None = None,
    ) -> dict[str, Any]:
        caller = scope[CALLER]
        if name in DISCOVERY_TOOLS:
            try:
                text = await (await self._view(caller)).discover(name, arguments)
            except CallError as error:
                return _result(Outcome(None, Failure(error.code, error.message)))
            return _result(Outcome(None, Returned(text, is_json=False)))
        with request_span(scope, meta, caller, name), self._cancellations.cancellable(caller, request_id):
            return _result(await self._execute(caller, arguments, report))
        return _result(Outcome(None, Failure("cancelled", "The client cancelled the script.")))

    async def _call_directly(self, context: Context, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        assert context.request, "every transport is HTTP"
        caller = _caller(context)
        tool = (await self._view(caller)).always_visible.get(name)
        if tool is None:
            advice = "Find tools with search, and call them from an execute script with callTool."
            raise MCPError(types.INVALID_PARAMS, f"{name[:200]!r} is not a listed tool. {advice}")
        _check_parameter_headers(context, tool, arguments)
        with request_span(context.request.scope, context.meta, caller, name):
            return _result(await self._executor.call_tool(caller, name, arguments))

    async def _execute(self, caller: Caller, arguments: dict[str, Any], report: progress.Listener | None) -> Outcome:
        script = arguments.get("script") or arguments.get("code")
        if resume := arguments.get("resume"):
            if script:
                return Outcome(None, Failure("invalid_arguments", "Pass either `script` or `resume`, not both."))
            return await self._executor.resume(caller, str(resume))
        if not isinstance(script, str):
            return Outcome(None, Failure("invalid_arguments", "Pass the program's text as `script`."))
        settled = count(1)
        on_call = (lambda tool: report(f"Called {tool}", next(settled), 0)) if report else None
        return await self._executor.run_script(caller, script, on_call=on_call)

    async def _cancel(self, context: Context, params: types.CancelledNotificationParams) -> None:
        await self._cancellations.cancel(_caller(context), params.request_id)

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        bus = InMemorySubscriptionBus()  # of this stream alone: callers of one tenant see different tools
        handler = ListenHandler(bus)

        async def relay() -> None:
            async for _ in changes:
                await bus.publish(ToolsListChanged())
            handler.close()

        async def close_at_stop() -> None:
            await self._stopping.wait()
            handler.close()

        caller = _caller(context)
        changes = tool_list_changes(self._executor.registry, caller, await self._view(caller))
        relaying, closing = asyncio.create_task(relay()), asyncio.create_task(close_at_stop())
        try:
            return await handler(context, params)
        finally:
            relaying.cancel()
            closing.cancel()


def _caller(context: Context) -> Caller:
    assert context.request, "every transport is HTTP"
    caller: Caller = context.request.scope[CALLER]
    return caller


def _check_parameter_headers(context: Context, tool: CatalogTool, arguments: dict[str, Any]) -> None:
    """The SDK would, but it looks a schema up by the tool's name alone, with no tenant."""
    if context.request is None or context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        return
    if rejection := validate_mcp_param_headers(tool.input_schema, arguments, context.request.headers):
        raise MCPError(rejection.code, rejection.message)


@asynccontextmanager
async def _progress(context: Context) -> AsyncIterator[progress.Listener | None]:
    """Any thread may report. A task of its own sends the reports, since a slow client must not hold up the work."""
    if not context.meta or context.meta.get("progress_token") is None:
        yield None
        return
    loop = asyncio.get_running_loop()
    reports: asyncio.Queue[tuple[str, int, int] | None] = asyncio.Queue()

    def listen(step: str, done: int, total: int) -> None:
        loop.call_soon_threadsafe(reports.put_nowait, (step, done, total))

    async def send() -> None:
        while report := await reports.get():
            await context.session.report_progress(report[1], report[2] or None, report[0])

    sending = asyncio.create_task(send())
    try:
        yield listen
        loop.call_soon(reports.put_nowait, None)
        await sending
    finally:
        sending.cancel()


def _result(outcome: Outcome) -> dict[str, Any]:
    content = [{"type": "text", "text": text} for text in outcome.texts()]
    if isinstance(outcome.ending, Returned):
        content += (
            {"type": "image", "data": image.data, "mimeType": image.mime_type} for image in outcome.ending.images
        )
        content += outcome.attachments
    return {"content": content, "isError": outcome.failed}
