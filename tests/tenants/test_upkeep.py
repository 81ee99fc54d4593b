"""Sources that change, fail and recover."""

import json
import time

import pytest
from django.core.management import CommandError

from tests.support.processes import eventually
from tests.support.upstream import READ, HttpReply, tool


def names(tenant):
    return {row["name"] for row in tenant.tools("source=up")}


def problem(tenant):
    from tenants.models import Source
    from tenants.scoping import every_tenant

    with every_tenant():
        return Source.objects.get(tenant__slug=tenant.slug, name="up").problem


def fail_at_first(upstream, times, *reply):
    """Returns when each call arrived."""
    arrivals = []

    def hook(message):
        if message["method"] == "tools/call":
            arrivals.append(time.monotonic())
            if len(arrivals) <= times:
                raise HttpReply(*reply)

    upstream.hook = hook
    return arrivals


def test_a_sync_on_demand_adds_changes_and_removes(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    upstream.tools[0]["description"] = "Changed"
    upstream.tools[1] = tool("fresh", READ)
    assert platform.command("sync", tenant.slug, "up") == "+ tools up_fresh\n~ tools up_add\n- tools up_echo\n"
    assert tenant.execute("callTool('up_fresh')").value == {}


def test_a_notice_starts_a_sync(make_tenant, upstream):
    upstream.announces_changes = True
    tenant = make_tenant(upstream.source())
    tenant.call("search")
    [listener] = eventually(lambda: upstream.listeners)
    upstream.tools.append(tool("fresh", READ))
    listener.write(b'data: {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}\n\n')
    eventually(lambda: "up_fresh" in names(tenant))


def test_a_source_that_is_due_is_synced(own_platform, upstream):
    tenant = own_platform.tenant("acme", [upstream.source()])
    upstream.tools.append(tool("fresh", READ))
    own_platform.db.sql("UPDATE tenants_source SET sync_due_at = '2020-01-01 00:00:00'")
    with own_platform.serving():
        eventually(lambda: "up_fresh" in names(tenant))


def test_a_partial_list_never_removes_a_tool(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    before = names(tenant)
    second_page = [HttpReply(500)]

    def hook(message):
        if message["params"].get("cursor"):
            raise second_page[0]

    upstream.hook = hook
    with pytest.raises(CommandError, match="HTTP 500"):
        platform.command("sync", tenant.slug)
    assert names(tenant) == before and "HTTP 500" in problem(tenant)

    circle = {"id": 1, "result": {"tools": [tool("fresh")], "nextCursor": "4"}}
    second_page[0] = HttpReply(200, {}, json.dumps(circle).encode())
    assert "repeats a cursor" in platform.command("sync", tenant.slug)
    assert names(tenant) == before | {"up_fresh"} and not problem(tenant)


def test_a_bad_schema_affects_only_its_own_tool(platform, make_tenant, upstream):
    upstream.tools += [
        tool("odd", READ, a={"type": "text"}),
        tool("remote", READ, a={"$ref": f"{upstream.origin}/schema"}),
        {"name": "no schema\n", "inputSchema": 7, "annotations": READ},
        "not a tool",
    ]
    tenant = make_tenant(upstream.source())
    assert "schemas of up_odd, up_remote are unusable" in platform.apply(tenant.file)
    assert tenant.execute("[callTool('up_odd', {a: 1}), callTool('up_no_schema_')]").value == [{"a": 1}, {}]
    assert tenant.execute("callTool('up_add', {a: 'x'})").code == "invalid_arguments"
    assert upstream.listeners == []  # nothing fetched the $ref


@pytest.mark.parametrize("reply", [(0,), (502,), (429,)])
def test_a_read_is_retried_and_a_write_is_not(make_tenant, upstream, reply):
    tenant = make_tenant(upstream.source())
    arrivals = fail_at_first(upstream, 2, *reply)
    assert tenant.execute("callTool('up_echo')").value == {}
    assert len(arrivals) == 3 and tenant.call_statuses() == [("up_echo", "ok")]
    arrivals = fail_at_first(upstream, 1, *reply)
    assert tenant.execute("callTool('up_save')").code == "upstream_unavailable"
    assert len(arrivals) == 1


def test_retry_after_is_honoured(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    arrivals = fail_at_first(upstream, 1, 429, {"Retry-After": 1})
    tenant.execute("callTool('up_echo')")
    assert arrivals[1] - arrivals[0] >= 1
    arrivals = fail_at_first(upstream, 1, 503, {"Retry-After": 120})
    assert "pause of 120 s" in tenant.execute("callTool('up_echo')").message
    assert len(arrivals) == 1


def test_a_source_that_is_down_shows_it_is_not_retried_and_recovers(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    arrivals = fail_at_first(upstream, 5, 503)
    assert [tenant.execute("callTool('up_echo')").code for _ in range(2)] == ["upstream_unavailable"] * 2
    assert len(arrivals) == 4 + 1
    eventually(lambda: "HTTP 503" in problem(tenant))
    assert tenant.execute("callTool('up_echo')").value == {}
    eventually(lambda: not problem(tenant))


def test_a_source_that_fails_slowly_is_not_waited_for_again(make_tenant, upstream):
    tenant, arrivals = make_tenant(upstream.source()), []

    def hook(message):
        if message["method"] == "tools/call":
            arrivals.append(time.sleep(2.1))
            raise HttpReply(503)

    upstream.hook = hook
    assert [tenant.execute("callTool('up_save')").code for _ in range(3)] == ["upstream_unavailable"] * 3
    assert len(arrivals) == 1


def test_a_problem_that_a_sync_cleared_shows_again(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    fail_at_first(upstream, 10_000, 500)
    tenant.execute("callTool('up_echo')")
    eventually(lambda: problem(tenant))
    platform.command("sync", tenant.slug)
    eventually(lambda: tenant.execute("callTool('up_echo')").code and problem(tenant))


def test_a_frozen_source_fails_fast_until_it_answers_again(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), timeout_ms=1300)
    tenant.execute("callTool('up_echo')")
    upstream.hook = lambda message: upstream.gate.wait(30)
    assert tenant.execute("callTool('up_echo')").code == "timeout"
    eventually(lambda: "stopped answering" in tenant.execute("callTool('up_echo')").message)
    eventually(lambda: "stopped answering" in problem(tenant))
    upstream.gate.set()
    eventually(lambda: not tenant.execute("callTool('up_echo')").result["isError"])
