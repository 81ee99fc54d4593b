"""A plain call is answered without the SDK's dispatcher, and nobody can tell."""

import itertools
import json
import re

import pytest

from tests.support.platform import MCP_HEADERS, http
from tests.support.processes import eventually

MODERN = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


@pytest.mark.parametrize("revision", ["2025-06-18", "2025-11-25", MODERN])
def test_both_roads_give_the_same_reply(make_tenant, revision):
    tenant = make_tenant()
    image = "({type: 'image', mimeType: 'image/gif', data: 'R0lG'})"
    execute = f"await callTool('data_aggregate_sum', {{values: []}}); console.log('é'); {image}"
    calls = [("execute", {"script": execute}), ("execute", {}), ("search", {}), ("get_schema", {})]
    for (name, arguments), progress in itertools.product(calls, [{}, {"progressToken": "p"}]):
        params = {"name": name, "arguments": arguments, "_meta": progress | (META if revision == MODERN else {})}
        request = json.dumps({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params})
        headers = MCP_HEADERS | {"MCP-Protocol-Version": revision, "Mcp-Method": "tools/call", "Mcp-Name": name}
        replies = [
            http.post(tenant.endpoint, content=request, headers=headers | tenant.headers | {"Content-Type": kind}).text
            for kind in ("application/json", "application/json; charset=utf-8")  # only the SDK reads the second
        ]
        short, long = (list(map(json.loads, re.findall(r"^data: (.*)", reply, re.M) or [reply])) for reply in replies)
        assert short == long and "result" in short[-1]
        assert len(short) == (2 if progress and arguments else 1)


def test_progress_arrives_while_the_script_runs_and_leaving_cancels_it(make_tenant):
    tenant = make_tenant()
    call, wait = "await callTool('data_aggregate_sum', {values: []});", "await new Promise(r => setTimeout(r, %d));"
    script = call + wait % 100 + call + wait % 14_000
    params = {"name": "execute", "arguments": {"script": script}, "_meta": {"progressToken": 7}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with http.stream("POST", tenant.endpoint, json=request, headers=MCP_HEADERS | tenant.headers) as response:
        events = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
        assert [next(events)["params"]["progress"] for _ in range(2)] == [1, 2]
    eventually(lambda: [row["status"] for row in tenant.rows("executions/")] == ["failed"])


@pytest.mark.slow
def test_a_long_script_is_pinged_and_then_answered(make_tenant):
    tenant = make_tenant(timeout_ms=30_000)
    params = {"name": "execute", "arguments": {"script": "await new Promise(r => setTimeout(r, 16_000)); return 5"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = http.post(tenant.endpoint, json=request, headers=MCP_HEADERS | tenant.headers).text
    assert reply.startswith(": ping")
    assert json.loads(reply.rpartition("data: ")[2])["result"]["content"][0]["text"] == "5"
