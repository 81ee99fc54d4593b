"""Two nodes whose link to Redis drops for a moment, repeats itself, or has much to carry."""

import signal
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile

import pytest
import redis

from tests.support.nodes import PING, post, redis_is, sse_session
from tests.support.processes import eventually, in_background

LARGE = "x" * 4_000_000


@pytest.fixture(scope="module")
def tenants(nodes):
    here = nodes[0].tenant("acme", [], {"max_concurrent_executions": 1})
    return here, replace(here, platform=nodes[1])


@pytest.fixture
def control(nodes_redis, nodes):
    eventually(lambda: redis_is("up", nodes))
    with redis.Redis.from_url(nodes_redis.url, protocol=2, decode_responses=True) as client:
        yield client


@contextmanager
def overhearing(control):
    """A function that gives the next message between nodes."""
    with control.pubsub() as channels:
        channels.psubscribe("codemode:0:to:*")
        assert channels.get_message(timeout=10)["type"] == "psubscribe"
        yield lambda: eventually(lambda: channels.get_message(timeout=1))


@contextmanager
def frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


def calls(control, command):
    return control.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def answered(there, path, messages):
    """The ids that the stream has answered, up to a ping that is relayed now."""
    eventually(lambda: post(there, path, PING | {"id": "last"}) == 202)
    return list(takewhile(lambda name: name != "last", (message["id"] for message in messages)))


def test_a_message_that_is_published_twice_is_delivered_once(tenants, control):
    here, there = tenants
    with sse_session(here) as (path, messages), overhearing(control) as overhear:
        assert post(there, path, PING) == 202
        first = overhear()
        control.publish(first["channel"], first["data"])
        assert answered(there, path, messages) == [1]


def test_a_message_that_was_not_taken_in_time_is_never_delivered(tenants, control):
    here, there = tenants
    with sse_session(here) as (path, messages):
        with frozen(here.platform):
            assert post(there, path, PING) == 503
        assert answered(there, path, messages) == []


def test_a_stream_outlasts_a_drop_of_its_nodes_link(tenants, control):
    here, there = tenants
    with sse_session(here) as (path, messages):
        with frozen(here.platform):  # so that the other node is back first
            control.client_kill_filter(_type="pubsub")
            eventually(lambda: control.client_list("pubsub") and redis_is("up", [there.platform]))
            reply = in_background(post, there, path, PING)
            control.config_resetstat()
            eventually(lambda: reply.done() or calls(control, "pubsub|numsub"))
        assert reply.result() == 202
        assert next(messages)["id"] == 1


def test_a_slot_is_given_back_when_the_link_returns(tenants, control, nodes):
    here, _ = tenants
    reply = in_background(here.execute, "await new Promise(done => setTimeout(done, 14_000))")
    [line] = eventually(lambda: control.keys("*:line:*"))
    [running] = eventually(lambda: here.rows("executions/?status=running"))
    control.execute_command("ACL SETUSER default resetchannels")  # ends the subscriptions, and refuses new ones
    try:
        eventually(lambda: redis_is("down", nodes))
        control.persist(line)  # so that only the node can empty it
        here.platform.db.sql("INSERT INTO sandbox_stoprequest VALUES (?, 'test')", running["id"])
        assert reply.result().code == "cancelled"
    finally:
        control.execute_command("ACL SETUSER default allchannels")
    eventually(lambda: not control.exists(line))


def test_large_messages_for_a_stalled_node_do_not_cut_its_link(tenants, control, nodes_redis):
    here, there = tenants
    with sse_session(here) as (path, messages):
        control.config_resetstat()
        with frozen(here.platform):
            large = [PING | {"id": n, "params": {"pad": LARGE}} for n in range(6)]
            replies = [in_background(post, there, path, message) for message in large]
            eventually(lambda: calls(control, "publish") >= len(large) or all(reply.done() for reply in replies), 30)
        statuses = [reply.result() for reply in replies]
        assert "output buffer" not in (nodes_redis.folder / "log").read_text()
        assert set(statuses) <= {202, 503, 504}  # on a busy machine, some have stopped waiting
        ids = answered(there, path, messages)
        assert all(ids.count(n) == (status == 202) for n, status in enumerate(statuses) if status != 504)


def test_a_large_request_id_is_not_sent_to_every_node(tenants, control):
    here, _ = tenants
    with overhearing(control) as overhear:
        for name in (LARGE, "short"):
            notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": name}}
            assert post(here, f"/t/{here.slug}/mcp", notice) == 202
        assert max(len(overhear()["data"]) for _ in range(3)) < 1000
