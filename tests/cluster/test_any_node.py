"""Two nodes, and no sticky routing: whatever starts on one goes on through the other."""

import asyncio
import json
import signal
from contextlib import ExitStack
from dataclasses import replace
from itertools import count

import aiohttp
import psycopg
import pytest

from tests.support.approvals import decide, paused, pending
from tests.support.console import Session
from tests.support.nodes import PING, post, redis_is, sse_session
from tests.support.platform import MCP_HEADERS, Platform, http
from tests.support.processes import eventually, in_background
from tests.support.upstream import LoopbackServer, QuietHandler

HELLO = {"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
WAIT = "await callTool('up_wait'); return 1"
_numbers = count()


@pytest.fixture
def both(nodes, upstream):
    """One new tenant with one key, as each node serves it."""

    def make(**settings):
        tenant = nodes[0].tenant(f"tenant-{next(_numbers)}", [upstream.source()], **settings)
        return tenant, replace(tenant, platform=nodes[1])

    return make


def test_an_sse_session_works_through_the_other_node_for_its_own_caller(both, nodes):
    here, there = both()
    stranger = there.with_new_key()
    with sse_session(here) as (path, messages):
        assert post(there, path, PING | {"method": "initialize", "params": HELLO}) == 202
        assert next(messages)["result"]["serverInfo"]["name"] == "codemode"
        assert post(there, path, {"jsonrpc": "2.0", "method": "notifications/initialized"}) == 202
        call = {"name": "execute", "arguments": {"script": "callTool('up_save', {n: 'é'})", "pad": "x" * 3_000_000}}
        assert post(there, path, PING | {"method": "tools/call", "params": call}) == 202
        assert next(messages)["result"]["content"][0]["text"] == '{"n":"é"}'

        assert post(stranger, path, PING) == 404
        assert post(there, path[:-32] + "0" * 32, PING) == 404
        assert post(there, path.replace(path.split("/")[4][:32], "0" * 32), PING) == 404

        there.change_policy(always_visible=["up_add"])
        assert next(messages)["method"] == "notifications/tools/list_changed"
        nodes[1].command("key", "revoke", there.slug, there.key)
        assert list(messages) == []
    eventually(lambda: post(here, path, PING) == post(there, path, PING) == 401)


def test_a_notice_cancels_a_script_on_the_other_node_unless_it_fits_two(both, upstream):
    here, there = both()
    path = f"/t/{here.slug}/mcp"
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    call = PING | {"id": 2, "method": "tools/call", "params": {"name": "execute", "arguments": {"script": WAIT}}}
    replies = [in_background(tenant.execute, WAIT) for tenant in (here, there)]  # both with the id 1
    alone = in_background(lambda: http.post(here.endpoint, json=call, headers=MCP_HEADERS | here.headers))
    eventually(lambda: len(upstream.calls) == 3)
    assert post(there, path, notice) == post(there, path, notice | {"params": {"requestId": 2}}) == 202
    assert "The client cancelled" in alone.result().text
    upstream.gate.set()
    assert [reply.result().value for reply in replies] == [1, 1]


def test_limits_hold_across_nodes(both, upstream):
    here, there = both(limits={"max_concurrent_executions": 1}, executions_per_minute=4)
    first = in_background(here.execute, WAIT)
    eventually(lambda: upstream.calls)
    assert there.execute("return 2").code == "busy"
    queued = in_background(there.execute, "return 3")
    eventually(lambda: len(there.rows("executions/")) == 3)
    upstream.gate.set()
    assert (first.result().value, queued.result().value, here.execute("return 4").value) == (1, 3, 4)
    assert here.execute("return 5").code == there.execute("return 5").code == "rate_limited"


def test_a_dead_nodes_slot_frees_itself(both, nodes, upstream, tmp_path):
    here, _ = both(limits={"max_concurrent_executions": 1})
    with Platform(tmp_path, **nodes[0].env).serving() as doomed:
        in_background(replace(here, platform=doomed).execute, WAIT)
        eventually(lambda: upstream.calls)
        doomed.process.kill()
    assert here.execute("return 1").code == "busy"
    eventually(lambda: not here.execute("return 1").result["isError"], 20)


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_without_redis_each_node_keeps_the_limits_alone_until_it_is_back(both, nodes, nodes_redis, fault):
    here, there = both(executions_per_minute=2)
    with sse_session(here) as (path, messages):
        nodes_redis.signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        try:
            for tenant in (here, there):
                assert [tenant.execute("return 1").value for _ in range(2)] == [1, 1]
                assert tenant.execute("return 1").code == "rate_limited"
            eventually(lambda: redis_is("down", nodes))
            assert (post(there, path, PING), post(here, path, PING | {"id": "direct"})) == (503, 202)
        finally:
            nodes_redis.start() if fault == "killed" else nodes_redis.signal(signal.SIGCONT)
        eventually(lambda: redis_is("up", nodes))
        assert post(there, path, PING | {"id": "relayed"}) == 202
        assert [next(messages)["id"] for _ in range(2)] == ["direct", "relayed"]
    here = here.with_new_key()
    assert [here.execute("return 1").value for _ in range(2)] == [1, 1]
    assert replace(here, platform=nodes[1]).execute("return 1").code == "rate_limited"


class Receiver(QuietHandler):
    def do_POST(self):
        self.server.announced.append(json.loads(self.body())["data"]["id"])
        self.reply(204)


def test_an_approval_is_announced_once_and_its_write_sent_once(both, nodes, upstream):
    here, there = both(rules=[{"tools": "up_save", "action": "approve"}])
    admin = there.with_new_key("--role", "admin")
    with LoopbackServer(Receiver) as receiver:
        receiver.announced = []
        nodes[0].apply(here.file | {"approvals": {"webhook": {"url": receiver.origin, "secret": "s" * 16}}})
        executions = [paused(here.execute(f"callTool('up_save', {{n: {n}}})")) for n in range(8)]
        eventually(lambda: len(receiver.announced) >= 8)
        requests = pending(admin)
        decide(admin, requests[0], "approve").raise_for_status()
        resumes = [in_background(lambda one=one: one.call("execute", resume=executions[0])) for one in (here, there)]
        assert [resume.result().value for resume in resumes] == [{"n": 0}] * 2
    assert upstream.calls == [("save", {"n": 0})]
    assert sorted(receiver.announced) == sorted(request["id"] for request in requests)


def test_a_page_on_one_node_hears_of_an_execution_on_the_other(both, nodes):
    here, there = both()
    session = Session(nodes[0], "admin", nodes[0].password)
    headers = {"Cookie": f"sessionid={session.cookies['sessionid']}", "Origin": nodes[1].url}

    async def watch():
        address = f"{nodes[1].url}/console/t/{there.slug}/live"
        async with asyncio.timeout(15), aiohttp.ClientSession(headers=headers) as client:
            socket = await client.ws_connect(address)
            assert await socket.receive_json() == {"newest": None}
            here.execute("return 1")
            assert await socket.receive_json() == {"newest": there.rows("executions/")[0]["id"]}

    asyncio.run(watch())


def test_nodes_that_start_together_sync_a_due_source_once_and_prune_harmlessly(make_node, upstream):
    one, other = make_node(), make_node()
    tenant = one.tenant("acme", [upstream.source()], limits={"retention_days": 1})
    assert one.shell("run", "acme", "-", input="callTool('up_save')").returncode == 0
    listings = []
    upstream.hook = lambda message: message["method"] == "tools/list" and listings.append(message.get("params"))
    upstream.page_size = 100
    with psycopg.connect(one.env["DATABASE_URL"], autocommit=True) as database, ExitStack() as stack:
        old = "00000000-0001-7000-8000-000000000000"  # an id begins with its time
        with database.transaction():
            database.execute("UPDATE sandbox_execution SET id = %s", [old])
            database.execute("UPDATE sandbox_call SET execution_id = %s", [old])
        database.execute("UPDATE tenants_source SET sync_due_at = now() - interval '1 minute'")
        for starting in [in_background(stack.enter_context, node.serving()) for node in (one, other)]:
            starting.result()
        eventually(lambda: listings and not database.execute("SELECT 1 FROM sandbox_execution").fetchall())
        assert replace(tenant, platform=other).execute("return 1").value == 1
    assert len(listings) == 1
    assert "Traceback" not in one.output + other.output
