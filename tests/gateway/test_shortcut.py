"""A plain call is answered without the SDK's dispatcher, and nobody can tell."""

import json

import pytest

from tests.support.platform import MCP_HEADERS, http

MODERN = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


@pytest.mark.parametrize("revision", ["2025-06-18", "2025-11-25", MODERN])
def test_both_roads_give_the_same_reply(make_tenant, revision):
    tenant = make_tenant()
    image = "({type: 'image', mimeType: 'image/gif', data: 'R0lG'})"
    calls = [("execute", {"script": f"console.log('é'); {image}"}), ("execute", {}), ("search", {}), ("get_schema", {})]
    for name, arguments in calls:
        params = {"name": name, "arguments": arguments} | ({"_meta": META} if revision == MODERN else {})
        request = json.dumps({"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": params})
        headers = MCP_HEADERS | {"MCP-Protocol-Version": revision, "Mcp-Method": "tools/call", "Mcp-Name": name}
        replies = [
            http.post(tenant.endpoint, content=request, headers=headers | tenant.headers | {"Content-Type": kind}).text
            for kind in ("application/json", "application/json; charset=utf-8")  # only the SDK reads the second
        ]
        short, long = (json.loads(reply.rpartition("\ndata: ")[2]) for reply in replies)
        assert short == long and "result" in short
