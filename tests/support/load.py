"""Scripts that keep writing while a test breaks something, and the check that every fault must pass."""

import itertools
import json
import socket
import threading
import uuid
from collections import Counter
from contextlib import contextmanager

import httpx2

from tests.support.platform import MCP_HEADERS, Reply, http
from tests.support.processes import descendants, eventually, in_background

HANG_S = 40
CLIENTS_PER_NODE = 3


def execute_request(script):
    params = {"name": "execute", "arguments": {"script": script}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def connect(platform):
    return socket.create_connection(("127.0.0.1", platform.port), HANG_S)


def head(tenant, length):
    """Of a request to its MCP endpoint."""
    fields = {"Host": "localhost", "Content-Type": "application/json", "Content-Length": length}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (fields | MCP_HEADERS | tenant.headers).items())
    return f"POST /t/{tenant.slug}/mcp HTTP/1.1\r\n{lines}\r\n".encode()


def start_script(tenant, script):
    """The connection, with its reply unread."""
    connection, body = connect(tenant.platform), json.dumps(execute_request(script)).encode()
    connection.sendall(head(tenant, len(body)) + body)
    return connection


def outcome_of(tenant, script):
    """The script's value, and "ok" or how it failed. Raises if there is no answer, or no clear one."""
    headers = MCP_HEADERS | tenant.headers
    try:
        response = http.post(tenant.endpoint, json=execute_request(script), headers=headers, timeout=HANG_S)
    except (httpx2.NetworkError, httpx2.RemoteProtocolError):
        return None, "disconnected"
    if response.status_code == 503:
        assert "Retry" in response.json()["error"]["message"]
        return None, "503"
    assert response.status_code == 200, response.text
    message = json.loads(response.text.rpartition("\ndata: ")[2])
    assert "result" in message, message
    reply = Reply(message["result"])
    if not reply.result["isError"]:
        return reply.text, "ok"
    assert "inside the platform" not in reply.message and "The platform failed" not in reply.message, reply.message
    return None, reply.code


class Load:
    def __init__(self, upstream, tenants):
        self.failures = Counter()
        self._upstream, self._tenants = upstream, tenants
        self._prefix = uuid.uuid4().hex[:8]
        self._numbers = itertools.count()
        self._answered = []  # each script's node and name
        self._processes = set()
        self._ending = threading.Event()
        self._clients = [in_background(self._keep_writing, tenant) for tenant in tenants * CLIENTS_PER_NODE]

    def new_name(self):
        return f"{self._prefix}-{next(self._numbers)}"

    def start_slow_write(self, tenant):
        """Its name and its future outcome. On return it has reached the upstream."""
        name = self.new_name()
        outcome = in_background(outcome_of, tenant, f"callTool('up_slow_save', {{name: '{name}'}})")
        eventually(lambda: name in self._upstream.writes)
        return name, outcome

    def await_answers(self, *tenants):
        """Until each node has answered some more scripts."""
        wanted, earlier = [tenant.platform for tenant in tenants or self._tenants], len(self._answered)

        def has_answered(platform):
            for client in self._clients:
                assert not client.done(), client.result()
            return sum(node is platform for node, _ in self._answered[earlier:]) >= 2 * CLIENTS_PER_NODE

        eventually(lambda: all(map(has_answered, wanted)), HANG_S)
        self._processes |= self._family()

    def stop(self):
        self._ending.set()
        for client in self._clients:
            client.result()

    def check(self):
        reader = self._tenants[0]
        eventually(lambda: not reader.rows("executions/?status=running") + reader.rows("calls/?status=started"), 30)
        writes = Counter(name for name in self._upstream.writes if name.startswith(self._prefix))
        assert set(writes.values()) == {1}, "a write was sent twice"
        self.calls = {call["arguments"]["name"]: call for call in reader.rows("calls/?page_size=500")}
        assert {self.calls[name]["status"] for name in writes} <= {"ok", "unknown"}
        statuses = {row["id"]: row["status"] for row in reader.rows("executions/?page_size=500")}
        self.endings = {name: statuses[call["execution"]] for name, call in self.calls.items()}
        for name in (name + part for _, name in self._answered for part in "ab"):
            assert (writes[name], self.calls[name]["status"], self.endings[name]) == (1, "ok", "succeeded")
        eventually(lambda: not (self._processes - self._family()) & set(descendants(0)))

    def _family(self):
        return {pid for tenant in self._tenants for pid in descendants(tenant.platform.process.pid)}

    def _keep_writing(self, tenant):
        while not self._ending.is_set():
            name = self.new_name()
            first, second = (f"await callTool('up_save', {{name: '{name}{part}'}})" for part in "ab")
            value, outcome = outcome_of(tenant, f"{first}; return {second}")
            if outcome == "ok":
                assert value == f"{name}b"
                self._answered.append((tenant.platform, name))
            else:
                self.failures[outcome] += 1
            self._ending.wait(0.1)


@contextmanager
def under_load(upstream, *tenants, may_fail_with=()):
    """`tenants` is one tenant, as each node serves it. The block makes the fault, and ends what it must."""
    load = Load(upstream, tenants)
    try:
        load.await_answers()
        yield load
        load.await_answers()
    finally:
        load.stop()
    assert set(load.failures) <= set(may_fail_with), load.failures
    load.check()


@contextmanager
def leaving_no_process(platform):
    with platform.serving():
        yield platform
        family = set(descendants(platform.process.pid))
    eventually(lambda: not family & set(descendants(0)))
