"""Connections, locks and starts on PostgreSQL."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.platform import Platform, http
from tests.support.processes import eventually
from tests.support.services import Postgres, new_database

CONNECTIONS = "SELECT pid FROM pg_stat_activity WHERE application_name = 'codemode'"


@pytest.fixture(scope="module")
def server():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def node(server, tmp_path_factory):
    settings = {"CODEMODE_DATABASE_CONNECTIONS": "3", "CODEMODE_DATABASE_TIMEOUT_S": "2"}
    settings |= {"DATABASE_URL": new_database(server.url), "CODEMODE_EGRESS_ALLOW": "127.0.0.1/32"}
    with Platform(tmp_path_factory.mktemp("node"), **settings).serving() as node:
        yield node


@pytest.fixture
def admin(node, slug):
    return node.tenant(slug, []).with_new_key("--role", "admin")


def at_once(count, function):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, range(count)))


def post(admin, path, **values):
    return http.post(f"{admin.platform.url}/api/v1/tenants/{admin.slug}/{path}", json=values, headers=admin.headers)


def test_requests_share_a_few_connections_and_hold_none_while_they_wait(node, admin, upstream):
    waiting = []
    upstream.hook = lambda message: (waiting.append(message), upstream.gate.wait(30))
    with ThreadPoolExecutor(6) as threads:
        adding = [threads.submit(post, admin, "sources/", **upstream.source(name=f"s{n}")) for n in range(6)]
        eventually(lambda: len(waiting) >= 6)
        before = node.db.sql(CONNECTIONS)
        assert set(at_once(30, lambda _: admin.get("keys/").status_code)) == {200}
        assert len({*before, *node.db.sql(CONNECTIONS)}) <= 3
        upstream.gate.set()
        assert [reply.result().status_code for reply in adding] == [201] * 6


def test_dropped_connections_fail_no_request(node, admin):
    node.db.drop_connections()
    assert admin.get("keys/").status_code == 200


def test_a_frozen_server_gives_errors_and_then_recovers(server, admin):
    server.signal(signal.SIGSTOP)
    try:
        assert set(at_once(20, lambda _: admin.get("keys/").status_code)) == {503}
    finally:
        server.signal(signal.SIGCONT)
    eventually(lambda: admin.get("keys/").status_code == 200)


def test_a_nul_does_not_block_the_audit_log(admin):
    assert admin.execute("console.log('a\0b'); throw new Error('c\0d')").code == "script_error"
    assert "a\ufffdb" in admin.rows("executions/")[0]["script"]


def test_a_tenants_changes_take_turns(node, admin):
    policy = f"{node.url}/api/v1/tenants/{admin.slug}/policies/default/"
    at_once(8, lambda n: http.patch(policy, json={"timeout_ms": 100 + n}, headers=admin.headers).raise_for_status())
    steps = [change["fields"]["timeout_ms"] for change in reversed(admin.rows("changes/")[:8])]
    assert [before for before, _ in steps] == [15_000, *(after for _, after in steps[:-1])]


def test_nodes_that_start_together_set_up_once(make_node):
    nodes = [make_node() for _ in range(3)]
    with ExitStack() as serving:
        at_once(3, lambda n: serving.enter_context(nodes[n].serving()))
        assert sum("Password" in node.output for node in nodes) == 1
    stranger = make_node(CODEMODE_SECRET_KEY="")
    assert "is not the one that this database" in stranger.shell("serve", "--port", stranger.port).stderr
