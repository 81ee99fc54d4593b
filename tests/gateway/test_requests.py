"""Plain HTTP, sound and unsound."""

from dataclasses import replace

import pytest

from tests.support.platform import MCP_HEADERS, http
from tests.support.processes import eventually, in_background

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture(scope="module")
def tenant(platform):
    return platform.tenant("requests", [])


def post(tenant, headers=None, **request):
    sent = MCP_HEADERS | tenant.headers | {"Content-Type": "application/json"} | (headers or {})
    return http.post(tenant.endpoint, headers=sent, **request)


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_handshake_revision_is_served(tenant, revision):
    offer = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    headers = {"MCP-Protocol-Version": revision}
    assert tenant.rpc("initialize", offer, headers)["result"]["protocolVersion"] == revision
    reply = tenant.rpc("tools/call", {"name": "execute", "arguments": {"script": "1 + 1"}}, headers)
    assert reply["result"]["content"] == [{"type": "text", "text": "2"}]


def test_wrong_keys_and_unknown_tenants_look_alike(tenant, make_tenant):
    intruders = [replace(tenant, key=key) for key in ("x", tenant.key[:-1], make_tenant().key)]
    responses = [post(intruder, json=PING) for intruder in (*intruders, replace(tenant, slug="nobody"))]
    responses.append(http.post(tenant.endpoint, json=PING))
    assert {(reply.status_code, reply.headers["WWW-Authenticate"].split()[0]) for reply in responses} == {
        (401, "Bearer")
    }
    assert len({response.text for response in responses}) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 421),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Daphne-Root-Path": "/elsewhere"}, 200),
    ],
)
def test_host_and_origin_are_checked(tenant, headers, status):
    assert post(tenant, headers, json=PING).status_code == status


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"7", b'{"id": 1}', b"\xff\xfe", b"[" * 100_000], ids=len)
def test_malformed_messages_get_a_json_rpc_error(tenant, revision, body):
    response = post(tenant, {"MCP-Protocol-Version": revision}, content=body)
    assert response.status_code == 400
    assert response.json()["error"]["code"] in (-32700, -32600, -32602)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_with_or_without_a_key(tenant, chunked):
    for sender in (tenant, replace(tenant, key="none")):
        body = b" " * (4 * 2**20 + 1)
        response = post(sender, content=iter([body]) if chunked else body)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")
    assert post(tenant, json=PING).status_code == 200


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("execute", {}, "invalid_arguments"),
        ("execute", {"script": 7}, "invalid_arguments"),
        ("execute", {"script": "1;" * 50_001}, "too_large"),
        ("search", {"limit": 0}, "invalid_arguments"),
        ("get_schema", {}, "invalid_arguments"),
        ("get_schema", {"tools": ["nothing"]}, "unknown_tool"),
    ],
)
def test_bad_arguments_to_a_meta_tool_get_a_code(tenant, tool, arguments, code):
    assert tenant.call(tool, **arguments).code == code


def test_an_sse_session_belongs_to_its_key_and_ends_with_it(platform, make_tenant):
    tenant = make_tenant()
    with http.stream("GET", f"{platform.url}/t/{tenant.slug}/sse", headers=tenant.headers) as stream:
        lines = stream.iter_lines()
        address = platform.url + next(line for line in lines if line.startswith("data: ")).removeprefix("data: ")
        other = make_tenant()
        assert http.post(address, json=PING, headers=tenant.with_new_key().headers).status_code == 404
        assert http.post(address.replace(tenant.slug, other.slug), json=PING, headers=other.headers).status_code == 404
        assert http.post(address, json=PING, headers=tenant.headers).status_code == 202
        platform.command("key", "revoke", tenant.slug, tenant.key)
        assert sum('"result"' in line for line in lines) == 1


def test_a_notice_cancels_the_callers_own_script(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    reply = in_background(tenant.execute, "await callTool('up_wait'); await callTool('up_save')")
    eventually(lambda: upstream.calls)
    assert post(tenant.with_new_key(), json=notice).status_code == 202
    assert eventually(lambda: tenant.rows("executions/"))[0]["status"] == "running"
    post(tenant, json=notice)
    assert reply.result().code == "cancelled"
