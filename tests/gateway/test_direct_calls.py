import pytest

from tests.support.platform import http

NAMES = ["audio_content", "multiple_content_types", "tool_with_progress", "custom_headers"]


@pytest.fixture
def tenant(make_tenant, upstream):
    source = {"name": "test", "kind": "python", "toolset": "conformance:toolset"}
    return make_tenant(source, upstream.source(), always_visible=["up_echo", *(f"test_{name}" for name in NAMES)])


def test_audio_and_resources_stay_blocks_and_data_stays_data(tenant):
    [_, audio] = tenant.call("test_audio_content").result["content"]
    assert audio["type"] == "audio" and len(audio["data"]) > 50_000
    blocks = tenant.call("test_multiple_content_types").result["content"]
    assert [block["type"] for block in blocks] == ["text", "image", "resource"]
    record = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav", "id": 7}
    assert tenant.call("up_echo", **record).value == record


@pytest.mark.anyio
async def test_a_tool_reports_progress_and_its_headers_are_checked(tenant):
    seen = []

    async def note(done, total, message):
        seen.append((done, total))

    async with tenant.client() as client:
        await client.call_tool("test_tool_with_progress", {}, progress_callback=note)
        await client.list_tools()
        assert (await client.call_tool("test_custom_headers", {"region": "eu"})).content[0].text == "eu"
    assert seen == [(0, 100), (50, 100), (100, 100)]
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": "test_custom_headers", "arguments": {"region": "eu"}, "_meta": meta}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": params["name"]}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    response = http.post(tenant.endpoint, json=request, headers=tenant.headers | headers | {"Mcp-Param-Region": "us"})
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
