"""Slow and oversized requests."""

import json
import resource
import select
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPResponse

import pytest

from tests.support.load import connect, head
from tests.support.platform import MCP_HEADERS, Platform, http
from tests.support.processes import eventually, in_background

PING = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
LARGEST = 4 * 2**20
CHUNKED = b"POST /t/acme/mcp HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def tenant(tmp_path_factory):
    with Platform(tmp_path_factory.mktemp("node")).serving() as node:
        yield node.tenant("acme", [])
        assert "Traceback" not in node.output


def reply_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    body = response.read()
    return response.status, json.loads(body)["error"]["code"] if response.status >= 400 else "ok"


def send_slowly(tenant, at_once, pieces):
    """Two pieces a second, until the server answers."""
    with connect(tenant.platform) as connection:
        connection.sendall(at_once)
        for piece in pieces:
            if select.select([connection], [], [], 0.5)[0]:
                break
            connection.sendall(piece)
        return reply_on(connection)


def ping(tenant, size, chunked=False):
    body, headers = PING.ljust(size), MCP_HEADERS | tenant.headers | {"Content-Type": "application/json"}
    return http.post(tenant.endpoint, content=iter([body]) if chunked else body, headers=headers).status_code


def test_slow_requests_are_cut_off_and_steady_ones_are_not(tenant):
    drip, steady = [b" "] * 60, [b" " * 12_000] * 25
    slow = [
        (b"POST /t/acme/mcp HTTP/1.1\r\nName: x", drip),
        (head(tenant, 1000), drip),
        (head(replace(tenant, key="none"), 1000), drip),
        (head(tenant, LARGEST) + bytes(LARGEST - 1000), drip),
        (CHUNKED, [b"1\r\n \r\n"] * 60),
        (head(tenant, 1000), []),
    ]
    replies = [in_background(send_slowly, tenant, *request) for request in slow]
    assert send_slowly(tenant, head(tenant, len(PING) + 300_000) + PING, steady) == (200, "ok")
    assert [reply.result() for reply in replies] == [(408, "too_slow")] * len(slow)


@pytest.mark.parametrize(
    ("request_bytes", "reply"),
    [
        (b"GET / HTTP/1.1\r\nName: " + b"x" * 100_000, (431, "too_large")),
        (b"GET / HTTP/1.1\r\n" + b"Name: %b\r\n" % (b"x" * 1000) * 20, (431, "too_large")),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 600, (431, "too_large")),
        (b"POST / HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", (413, "too_large")),
        (b"POST / HTTP/1.1\r\nContent-Length: %b\r\n\r\n" % (b"9" * 5000), (400, "invalid")),
        (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", (400, "invalid")),
        (CHUNKED + b"1\r\n \r\n" * 20_000, (413, "too_large")),
        (CHUNKED + b"1;" + b"x" * 5000, (400, "invalid")),
        (b"nonsense\r\n\r\n", (400, "invalid")),
    ],
    ids=range(9),
)
def test_an_oversized_or_malformed_request_is_told_so(tenant, request_bytes, reply):
    assert send_slowly(tenant, request_bytes, []) == reply


def test_pipelined_requests_are_all_answered(tenant):
    with connect(tenant.platform) as connection, connection.makefile("rb") as replies:
        connection.sendall((head(tenant, 2000) + PING.ljust(2000)) * 100)
        answered = 0
        while answered < 100:
            line = replies.readline()
            assert line, "the connection ended"
            answered += line.startswith(b"HTTP/1.1 200")


def test_neither_strangers_nor_another_tenant_can_take_a_tenants_room(tenant):
    stranger, greedy = replace(tenant, key="none"), tenant.platform.tenant("greedy", [])
    with ExitStack() as held:
        for sender, count in ((stranger, 20), (greedy, 70)):
            for _ in range(count):
                held.enter_context(connect(tenant.platform)).sendall(head(sender, LARGEST))
            eventually(lambda sender=sender: ping(sender, LARGEST) == 503)
        assert (ping(stranger, 100), ping(greedy, 100)) == (401, 200)
        assert (ping(stranger, LARGEST, chunked=True), ping(tenant, LARGEST, chunked=True)) == (503, 200)
        assert ping(tenant, LARGEST) == 200
    eventually(lambda: (ping(stranger, LARGEST), ping(greedy, LARGEST)) == (401, 200))
    assert {ping(stranger, LARGEST) for _ in range(12)} == {401}, "a reply did not free its room"


def test_the_oldest_of_too_many_unfinished_requests_gives_way(tenant):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as held:
        connections = [held.enter_context(connect(tenant.platform)) for _ in range(2100)]
        for connection in connections:
            connection.sendall(b"POST / HTTP/1.1\r\n")
        watch = select.poll()
        for connection in connections:
            watch.register(connection, select.POLLIN)
        assert 0 < len(eventually(lambda: watch.poll(0))) <= 2100 - 2048
        assert ping(tenant, 100) == 200
