"""Several processes on a port, stopping without loss, and a rolling restart behind nginx."""

import asyncio
import json
import os
import signal
import socket
import threading
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import aiohttp
import pytest
from anyio.to_thread import run_sync

from tests.support.console import Session
from tests.support.nginx import Nginx
from tests.support.platform import MCP_HEADERS, http
from tests.support.processes import descendants, eventually, in_background

SLOW_SAVE = "callTool('up_slow_save', {n: 1})"


def servers(node):
    pid = node.process.pid
    return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def is_listening(node):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", node.port)) == 0


def test_workers_share_a_port_are_replaced_and_finish_their_scripts(make_node, upstream):
    with make_node(CODEMODE_WORKER_MEMORY_MB="600").serving("--workers", "2") as node:
        tenant = node.tenant("acme", [upstream.source()])
        for workers in (1, 2):
            assert "Cannot listen" in node.shell("serve", "--port", node.port, "--workers", workers).stderr
        victim, survivor = servers(node)
        assert b"CODEMODE_WORKER_MEMORY_MB=300\0" in Path(f"/proc/{victim}/environ").read_bytes()
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: len(servers(node) - {victim}) == 2)

        def holders():
            """Each process names itself in the address of a stream's messages."""
            address, headers = f"{node.url}/t/acme/sse", tenant.headers
            with http.stream("GET", address, headers=headers) as stream:
                seen.add(next(line for line in stream.iter_lines() if line.startswith("data:")).partition("?")[0])
            return len(seen)

        seen = set()
        eventually(lambda: holders() == 2, 30)
        assert survivor in servers(node)

        reply = in_background(tenant.execute, SLOW_SAVE)
        eventually(lambda: upstream.calls)
        family = descendants(node.process.pid)
        os.killpg(node.process.pid, signal.SIGINT)  # so each process gets it twice
        eventually(lambda: not is_listening(node))
        upstream.gate.set()
        assert reply.result().value == {"n": 1}
        assert node.process.wait(20) == 0
    eventually(lambda: not set(family) & set(descendants(0)))
    assert "Traceback" not in node.output


def test_no_process_outlives_its_supervisor(make_node, upstream):
    with make_node().serving("--workers", "2") as node:
        in_background(node.tenant("acme", [upstream.source()], timeout_ms=60_000).execute, "callTool('up_wait')")
        eventually(lambda: upstream.calls)
        family = descendants(node.process.pid)
        node.process.kill()
        eventually(lambda: not set(family) & set(descendants(0)))


@pytest.mark.anyio
async def test_a_stopping_node_finishes_what_it_accepted_and_ends_its_streams(own_platform, upstream):
    own_platform.env["CODEMODE_STOP_DELAY_S"] = "1"
    with own_platform.serving() as node:
        tenant = node.tenant("acme", [upstream.source()])
        probe = {"Host": "10.1.2.3:8000"}
        assert http.get(f"{node.url}/readyz", headers=probe).json() == {"status": "ready"}
        idle, unfinished = HTTPConnection("127.0.0.1", node.port), HTTPConnection("127.0.0.1", node.port)
        idle.request("GET", "/healthz", headers=probe)
        assert json.load(idle.getresponse()) == {"status": "alive"}
        body = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}'
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}

        async with tenant.client("sse") as old, tenant.client() as new, new.listen(tools_list_changed=True) as changes:
            await old.list_tools()  # or the client would ask after the reply
            reply = asyncio.create_task(old.call_tool("execute", {"script": SLOW_SAVE}))
            await run_sync(eventually, lambda: upstream.calls)
            unfinished.request("POST", "/t/acme/mcp", body[:9], MCP_HEADERS | tenant.headers | headers)
            node.process.terminate()
            eventually(lambda: http.get(f"{node.url}/readyz").status_code == 503)
            async with asyncio.timeout(10):
                assert [change async for change in changes] == []
            assert idle.sock.recv(1) == b""
            assert not is_listening(node)

            unfinished.send(body[9:])
            response = unfinished.getresponse()
            assert response.headers["Connection"] == "close" and b"get_schema" in response.read()
            upstream.gate.set()
            assert (await reply).content[0].text == '{"n":1}'
            assert await run_sync(node.process.wait, 10) == 0
    assert "Traceback" not in node.output


def test_no_request_fails_and_no_write_is_repeated_in_a_rolling_restart(make_node, upstream):
    proxy, numbers, is_over = Nginx(), count(), threading.Event()
    proxy.nodes = nodes = [make_node(CODEMODE_PUBLIC_URL=proxy.url, CODEMODE_PROXIES="1") for _ in range(2)]

    def write():
        written = []
        while not is_over.is_set():
            written.append(n := next(numbers))
            script = f"await new Promise(go => setTimeout(go, {n % 5 * 20})); callTool('up_save', {{n: {n}}})"
            assert tenant.execute(script).value == {"n": n}
            assert tenant.get("executions/?page_size=1").status_code == 200
        return written

    def let_traffic_flow():
        enough = len(upstream.calls) + 30
        eventually(lambda: len(upstream.calls) > enough or any(client.done() for client in clients), 30)

    async def open_page():
        headers = {"Cookie": f"sessionid={session.cookies['sessionid']}", "Origin": proxy.url}
        async with aiohttp.ClientSession(headers=headers) as client, tenant.client("sse") as old:
            page = await client.ws_connect(f"{proxy.url}/console/t/acme/live")
            assert "newest" in await page.receive_json()
            assert len((await old.list_tools()).tools) == 3
            for node in nodes:
                node.process.terminate()
            async with asyncio.timeout(10):
                assert {message.type async for message in page} <= {aiohttp.WSMsgType.TEXT}
            assert page.close_code == 1000

    with proxy, ExitStack() as first, ExitStack() as second:
        first.enter_context(nodes[0].serving())
        second.enter_context(nodes[1].serving())
        session = Session(proxy, "admin", nodes[0].password)
        tenant = replace(nodes[0].tenant("acme", [upstream.source()]), platform=proxy)
        clients = [in_background(write) for _ in range(6)]
        try:
            for node, life in zip(nodes, (first, second), strict=True):
                let_traffic_flow()
                life.close()
                assert node.process.returncode == 0 and "Traceback" not in node.output
                life.enter_context(node.serving())
            let_traffic_flow()
        finally:
            is_over.set()
        written = sorted(n for client in clients for n in client.result())
        assert sorted(arguments["n"] for _, arguments in upstream.calls) == written
        assert tenant.call_statuses() == [("up_save", "ok")] * len(written)
        asyncio.run(open_page())
        assert [node.process.wait(10) for node in nodes] == [0, 0]


def test_nginx_does_not_resend_a_post_whose_node_died(make_node, upstream):
    proxy = Nginx()
    proxy.nodes = [make_node(CODEMODE_PUBLIC_URL=proxy.url) for _ in range(2)]
    with proxy, proxy.nodes[0].serving() as doomed:
        tenant = replace(doomed.tenant("acme", [upstream.source()]), platform=proxy)
        # A 2026-07-28 reply has no head until it has a body, so nginx would be free to try again.
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": "execute", "arguments": {"script": SLOW_SAVE}, "_meta": meta}
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "execute"}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        reply = in_background(
            lambda: http.post(tenant.endpoint, json=request, headers=MCP_HEADERS | tenant.headers | headers)
        )
        eventually(lambda: upstream.calls)
        with proxy.nodes[1].serving():
            doomed.process.kill()
            assert reply.result().status_code == 502
    assert len(upstream.calls) == 1
