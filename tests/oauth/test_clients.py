"""Registration and metadata documents, in the shapes that real clients have."""

import json
import ssl
from dataclasses import replace

import pytest
from django.test import override_settings

from tests.support.oauth import REDIRECT, Flow, allow, knock, problem_of, query_of, register
from tests.support.platform import http
from tests.support.upstream import LoopbackServer, QuietHandler

USUAL = ["authorization_code", "refresh_token"]
# What each document holds, and the redirect that the client then asks for.
SHAPES = {
    "Claude": (
        {
            "redirect_uris": ["https://claude.ai/api/mcp/auth_callback"],
            "grant_types": [*USUAL, "urn:ietf:params:oauth:grant-type:jwt-bearer"],
            "token_endpoint_auth_method": "none",
        },
        "https://claude.ai/api/mcp/auth_callback",
    ),
    "Claude Code": (
        {"redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"], "grant_types": USUAL},
        "http://localhost:51234/callback",
    ),
    "ChatGPT": (
        {
            "redirect_uris": ["https://chatgpt.com/connector/oauth/abc"],
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            "jwks_uri": "https://keys.example/jwks.json",
        },
        "https://chatgpt.com/connector/oauth/abc",
    ),
    "Visual Studio Code": (
        {
            "redirect_uris": ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"],
            "grant_types": [*USUAL, "urn:ietf:params:oauth:grant-type:device_code"],
            "token_endpoint_auth_method": "none",
            "application_type": "native",
        },
        "http://127.0.0.1:50123/",
    ),
}
CURSOR = [
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "http://localhost:8787/callback",
]


@pytest.fixture
def documents(certificate):
    """An https server, whose `publish` returns the new document's address."""
    published, fetched = {}, []

    class Handler(QuietHandler):
        def do_GET(self):
            fetched.append(self.path)
            status, body = published[self.path]
            self.send_response(status)
            self.send_header("Location", "/0.json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def publish(status=200, **metadata):
        path = f"/{len(published)}.json"
        address = server.origin.replace("http:", "https:") + path
        published[path] = status, json.dumps({"client_id": address, "redirect_uris": [REDIRECT]} | metadata).encode()
        return address

    server, tls = LoopbackServer(Handler), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.publish, server.fetched = publish, fetched
    with server:
        yield server


def test_documents_shaped_like_real_clients_are_accepted(flow, second_node, documents):
    tenant = replace(flow.tenant, platform=second_node)
    for name, (metadata, redirect) in SHAPES.items():
        client = Flow(tenant, flow.session, documents.publish(client_name=name, **metadata), redirect)
        page = flow.session.get(client.address()).text
        assert name in page and redirect in page and "published by <strong>127.0.0.1" in page
        assert ("whichever program" in page) == redirect.startswith("http:")
        assert knock(client.connect()).status_code == 200
        assert client.refresh(client.tokens["refresh_token"], scope="mcp offline_access").status_code == 200
    assert len(documents.fetched) == len(SHAPES)


def test_unusable_documents_are_refused_with_the_cause(flow, second_node, documents):
    flow.tenant = replace(flow.tenant, platform=second_node)
    usable = documents.publish()
    causes = {
        documents.publish(client_id=usable): "not its own address",
        documents.publish(status=307): "status 307",
        documents.publish(padding="x" * 20_000): "larger than",
        documents.publish(redirect_uris=["javascript:alert(1)"]): "scheme javascript",
        documents.publish(token_endpoint_auth_method="private_key_jwt"): "must be one of: none",
        documents.publish(token_endpoint_auth_method="client_secret_post"): "must be one of: none",
        usable.replace("/0.json", "/a/../0.json"): "plain https URL",
    }
    for address, cause in causes.items():
        assert cause in problem_of(flow.session.get(flow.address(client_id=address)))
    http.get(flow.address(client_id=usable))
    flow.exchange("code", client_id=usable)
    assert "/0.json" not in documents.fetched


def test_documents_pass_the_egress_guard(platform, documents):
    from codemode_platform.oauth.clients import ClientRefused
    from codemode_platform.oauth.documents import load_document

    with override_settings(CODEMODE_EGRESS_ALLOW=[]), pytest.raises(ClientRefused, match="not a public address"):
        load_document(documents.publish())
    assert documents.fetched == []


@pytest.mark.parametrize("redirect", [*CURSOR, "com.example.app:/callback", "http://[::1]:4000/callback?a=b"])
def test_native_and_hosted_redirects_work(flow, redirect):
    client_id = register(flow.tenant.platform, redirect_uris=[*CURSOR, redirect]).json()["client_id"]
    client = Flow(flow.tenant, flow.session, client_id, redirect)
    sent_to = allow(flow.session, client.address())
    assert sent_to.startswith(redirect)
    assert knock(client.holder(client.exchange(query_of(sent_to)["code"]))).status_code == 200


@pytest.mark.parametrize("registered", [["http://127.0.0.1/callback"], [*CURSOR, REDIRECT]])
def test_a_token_request_may_leave_out_the_redirect_and_resource(flow, registered):
    flow.client_id = register(flow.tenant.platform, redirect_uris=registered).json()["client_id"]
    assert knock(flow.holder(flow.exchange(flow.code(), redirect_uri=None, resource=""))).status_code == 200


def test_a_form_may_name_another_charset(flow):
    flow.connect()
    form = {"grant_type": "refresh_token", "client_id": flow.client_id, "refresh_token": flow.tokens["refresh_token"]}
    headers = {"Content-Type": "application/x-www-form-urlencoded; charset=ISO-8859-1"}
    assert http.post(f"{flow.tenant.platform.url}/oauth/token", data=form, headers=headers).status_code == 200


def test_a_client_with_a_secret_must_send_it(flow):
    client = register(flow.tenant.platform, token_endpoint_auth_method=None).json()
    flow.client_id, secret = client["client_id"], client["client_secret"]
    code = flow.code()
    for wrong in ({}, {"client_secret": "wrong"}, {"auth": (flow.client_id, "")}):
        assert flow.exchange(code, **wrong).status_code == 401
    flow.holder(flow.exchange(code, client_id=None, auth=(flow.client_id, secret)))
    assert flow.refresh(flow.tokens["refresh_token"], client_secret=secret).status_code == 200


def test_bad_registrations_are_refused(platform):
    scripts = [
        "javascript:alert(1)",
        "JavaScript://a/%0Aalert(1)",
        " javascript:a",
        "java\tscript:a",
        "data:text/html,a",
    ]
    others = ["file:///a", "http://a.example/", "https://a.example/#b", "https://a@b.example/", "/a", "", "https:///a"]
    for uri in (*scripts, *others, "https://a.example/ javascript:a", "https://a.example\\.b.example/", "http://[/"):
        assert register(platform, redirect_uris=[REDIRECT, uri]).json()["error"] == "invalid_redirect_uri", uri
    for metadata in ({"redirect_uris": []}, {"client_name": 1}, {"grant_types": ["password"]}, {"a": "b" * 20_000}):
        assert register(platform, **metadata).json()["error"] == "invalid_client_metadata"
    assert register(platform, client_name="A\0\u202e\nB" + "c" * 200).json()["client_name"] == "A B" + "c" * 97


def test_registration_is_limited_by_address_across_processes(second_node):
    from codemode_platform.oauth.clients import REGISTRATIONS_PER_HOUR
    from codemode_platform.oauth.clients import register as register_here

    for number in range(REGISTRATIONS_PER_HOUR - 1):
        register_here(json.dumps({"redirect_uris": [REDIRECT]}).encode(), f"2001:db8::{number}")
    addresses = ("2001:db8::a", "2001:db8::b", "2001:db8:1::a")
    assert [register(second_node, {"X-Forwarded-For": one}).status_code for one in addresses] == [201, 429, 201]
