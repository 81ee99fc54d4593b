"""The official client, over every transport."""

import json

import anyio
import pytest
from anyio.to_thread import run_sync
from mcp import MCPError

from tests.support.processes import eventually

pytestmark = pytest.mark.anyio
every_mode = pytest.mark.parametrize("mode", ["auto", "legacy", "sse"])


@every_mode
async def test_only_the_meta_tools_and_the_always_visible_can_be_called(make_tenant, upstream, mode):
    tenant = make_tenant(upstream.source(), always_visible=["up_add", "up_wipe"])
    async with tenant.client(mode) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == [
            "search",
            "get_schema",
            "execute",
            "up_add",
        ]
        assert json.loads((await client.call_tool("up_add", {"a": 1, "b": 2})).content[0].text) == {"sum": 3}
        assert (await client.call_tool("up_add", {"a": "one"})).is_error
        assert (await client.call_tool("execute", {"code": "return 'hi'"})).content[0].text == "hi"
        for hidden in ("up_save", "up_wipe"):
            with pytest.raises(MCPError, match="callTool"):
                await client.call_tool(hidden, {})
    assert tenant.call_statuses() == [("up_add", "ok"), ("up_add", "invalid")]


@every_mode
async def test_each_call_is_reported_as_progress(make_tenant, mode):
    seen = []

    async def on_progress(progress, total, message):
        seen.append((progress, message))

    script = "for (const n of [1, 2]) await callTool('data_aggregate_sum', {values: [n]})"
    async with make_tenant().client(mode) as client:
        await client.call_tool("execute", {"script": script}, progress_callback=on_progress)
        await run_sync(eventually, lambda: len(seen) == 2)
    assert seen == [(1, "Called data_aggregate_sum"), (2, "Called data_aggregate_sum")]


@every_mode
async def test_disconnecting_cancels_the_script(make_tenant, upstream, mode):
    tenant = make_tenant(upstream.source())
    script = "await callTool('up_slow_save', {}); await callTool('up_save', {})"
    async with tenant.client(mode) as client, anyio.create_task_group() as tasks:
        tasks.start_soon(client.call_tool, "execute", {"script": script})
        await run_sync(eventually, lambda: upstream.calls)
        tasks.cancel_scope.cancel()
    [execution] = eventually(lambda: tenant.rows("executions/?status=failed"))
    assert execution["error"]["code"] == "cancelled"
    upstream.gate.set()
    eventually(lambda: tenant.call_statuses() == [("up_slow_save", "ok")])


async def test_a_listening_client_hears_of_changed_tools(make_tenant):
    tenant = make_tenant()
    async with tenant.client() as client, client.listen(tools_list_changed=True) as changes:
        await run_sync(lambda: tenant.change_policy(always_visible=["data_aggregate_sum"]))
        with anyio.fail_after(10):
            await anext(aiter(changes))
        assert len((await client.list_tools()).tools) == 4


async def test_an_sse_client_hears_of_changed_tools(make_tenant):
    tenant, heard = make_tenant(), []

    async def on_message(message):
        heard.append(message.method)

    async with tenant.client("sse", message_handler=on_message) as client:
        assert client.server_capabilities.tools.list_changed
        await run_sync(lambda: tenant.change_policy(always_visible=["data_aggregate_sum"]))
        assert await run_sync(eventually, lambda: heard) == ["notifications/tools/list_changed"]


async def test_the_hints_on_execute_follow_the_policy(make_tenant, upstream):
    async def hints(tenant):
        async with tenant.client() as client:
            execute = (await client.list_tools()).tools[2]
        return execute.annotations.read_only_hint, execute.annotations.destructive_hint

    assert await hints(make_tenant(upstream.source(), rules=[{"tools": "*save", "action": "deny"}])) == (True, False)
    assert await hints(make_tenant(upstream.source())) == (False, False)
    assert await hints(make_tenant(upstream.source(), allow_destructive=True)) == (False, True)
