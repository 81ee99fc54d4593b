"""From a bare address to a script, and each step's refusals."""

import asyncio
import html
import re
from dataclasses import replace

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.support.console import chromium_page, member_session, operator_session, sign_in
from tests.support.oauth import REDIRECT, Flow, knock, problem_of, query_of, register
from tests.support.platform import http
from tests.support.upstream import LoopbackServer, QuietHandler


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


class Callback(QuietHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def test_the_official_client_connects_from_a_bare_address(platform, make_tenant):
    tenant, answer = make_tenant(), {}
    operator_session(platform).submit(f"t/{tenant.slug}/members/add/", user="admin", role="agent", policy="default")

    def browse(address, redirect):
        with chromium_page(platform) as page:
            page.goto(address)
            sign_in(page, "admin", platform.password)
            page.wait_for_selector("[name=allow]")
            assert all(text in page.inner_text("main") for text in (tenant.slug, "<b>SDK</b>", redirect))
            page.click("[name=allow]")
            page.wait_for_url(f"{redirect}?*")
            answer.update(query_of(page.url))

    async def called_back():
        return AuthorizationCodeResult(**answer)

    async def run(redirect):
        metadata = OAuthClientMetadata(client_name="<b>SDK</b>", redirect_uris=[redirect])
        auth = OAuthClientProvider(
            tenant.endpoint, metadata, Memory(), lambda url: asyncio.to_thread(browse, url, redirect), called_back
        )
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False, timeout=30) as connection,
            Client(streamable_http_client(tenant.endpoint, http_client=connection)) as client,
        ):
            return await client.call_tool("execute", {"script": "return 6 * 7"})

    with LoopbackServer(Callback) as callback:
        assert asyncio.run(run(f"{callback.origin}/callback")).content[0].text == "42"
    assert answer["iss"] == platform.url


def test_a_popup_can_report_to_the_page_that_opened_it(flow):
    platform = flow.tenant.platform
    with LoopbackServer(Callback) as client, chromium_page(platform) as page:
        page.context.add_cookies(
            [{"name": "sessionid", "value": flow.session.cookies["sessionid"], "url": platform.url}]
        )
        page.goto(client.origin)
        with page.expect_popup() as opened:
            page.evaluate("address => { open(address) }", flow.address(redirect_uri=f"{client.origin}/callback"))
        opened.value.click("[name=allow]")
        opened.value.wait_for_url(f"{client.origin}/callback?*")
        assert opened.value.evaluate("opener !== null")


@pytest.mark.parametrize(("host", "transport"), [("127.0.0.1", "sse"), ("localhost", "mcp"), ("127.0.0.1", "mcp/")])
def test_each_address_of_the_endpoint_is_a_resource(flow, host, transport):
    endpoint = f"http://{host}:{flow.tenant.platform.port}/t/{flow.tenant.slug}/{transport}"
    challenge = http.get(endpoint).headers["WWW-Authenticate"]
    assert http.get(re.search(r'resource_metadata="(.*?)"', challenge)[1]).json()["resource"] == endpoint
    holder = flow.holder(flow.exchange(flow.code(resource=endpoint, scope="offline_access"), resource=endpoint))

    async def run():
        async with holder.client("sse") as client:
            return await client.call_tool("execute", {"script": "return 1"})

    assert (asyncio.run(run()).content[0].text, flow.tokens["scope"]) == ("1", "mcp")


@pytest.mark.parametrize("node", ["", f"/{'0' * 32}"])
def test_a_refused_message_names_its_stream_as_the_resource(flow, node):
    tenant = f"{flow.tenant.platform.url}/t/{flow.tenant.slug}"
    challenge = http.post(f"{tenant}/messages{node}", json={}).headers["WWW-Authenticate"]
    assert http.get(re.search(r'resource_metadata="(.*?)"', challenge)[1]).json()["resource"] == f"{tenant}/sse"


def test_the_audit_log_names_the_member_and_the_client(flow):
    flow.connect().execute("return 1")
    auditor = flow.tenant.with_new_key("--role", "auditor")
    [execution] = auditor.rows("executions/")
    assert execution["caller"].startswith("user:")
    assert (execution["caller_name"], execution["client"]) == (flow.session.username, "Editor")
    assert '"client":"Editor"' in auditor.get("executions/export/").text
    for page in ("executions/", f"executions/{execution['id']}/"):
        assert "Editor" in flow.session.get(f"t/{flow.tenant.slug}/{page}").text


def test_a_token_opens_one_tenants_mcp_and_nothing_else(flow, make_tenant):
    other = make_tenant()
    values = {"user": flow.session.username, "role": "admin", "policy": "default"}
    assert operator_session(other.platform).submit(f"t/{other.slug}/members/add/", **values).status_code == 302
    Flow(other, flow.session, flow.client_id).connect()
    holder = flow.connect()
    assert [knock(tenant).status_code for tenant in (replace(other, key=holder.key), holder)] == [401, 200]
    assert knock(replace(other, key=holder.key)).status_code == 401  # nor once it is remembered
    assert holder.get("tools/").status_code == 401
    for secret in (flow.tokens["refresh_token"], flow.code(), holder.key + "x", "cmo_invented"):
        assert 'error="invalid_token"' in knock(replace(holder, key=secret)).headers["WWW-Authenticate"]
    for resource in (other.endpoint, other.platform.url):
        assert flow.exchange(flow.code(), resource=resource).json()["error"] == "invalid_target"
        assert flow.refresh(flow.tokens["refresh_token"], resource=resource).json()["error"] == "invalid_target"


def test_faulty_requests_get_no_code(flow):
    site, endpoint = flow.tenant.platform.url, flow.tenant.endpoint
    resources = [None, site, f"{site}/", f"{site}/t/", [endpoint, site], [endpoint, f"{site}/t/demo/mcp"]]
    faults = [({"resource": resource}, "invalid_target") for resource in resources]
    faults += [
        ({"resource": endpoint.replace(site, "https://elsewhere.example")}, "invalid_target"),
        ({"resource": f"{site}/t/demo/mcp"}, "access_denied"),
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"code_challenge": "short"}, "invalid_request"),
        ({"response_type": "token"}, "unsupported_response_type"),
        ({"response_type": None}, "invalid_request"),
        ({"redirect_uri": "https://elsewhere.example/callback"}, None),
        ({"redirect_uri": REDIRECT + "/more"}, None),
        ({"redirect_uri": "http://127.0.0.1:port/callback"}, None),
        ({"client_id": "unknown\0"}, None),
        ({"client_id": None}, None),
    ]
    for changes, error in faults:
        for page in (flow.session.get(address := flow.address(**changes)), flow.session.submit(address, allow="yes")):
            assert page.status_code in (400, 403), changes
            back = re.search(r'id="back" href="(.*?)"', page.text)
            told = query_of(html.unescape(back[1])) if back else {}
            assert (told.get("error"), told.get("state")) == (error, error and "s"), changes
    assert "No client has been allowed" in flow.session.get(f"t/{flow.tenant.slug}/clients/").text


def test_consent_takes_a_members_own_click(flow):
    assert "/login/?next=" in http.get(flow.address()).headers["Location"]
    assert flow.session.post(flow.address(), data={"allow": "yes"}).status_code == 403
    page = flow.session.get(flow.address(allow="yes", approval_prompt="auto", prompt="none"))
    assert page.status_code == 200 and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    denied = query_of(flow.session.submit(flow.address()).headers["Location"])
    assert (denied["error"], denied["state"], denied["iss"]) == ("access_denied", "s", flow.tenant.platform.url)


def test_an_operator_is_told_how_to_become_a_member(flow, make_tenant):
    link = f"/t/{flow.tenant.slug}/members/add/"
    page = operator_session(flow.tenant.platform).get(flow.address())
    assert "no member" in problem_of(page) and link in page.text
    assert link not in member_session(make_tenant(), "admin").get(flow.address()).text


def test_a_code_needs_its_own_client_redirect_and_verifier(flow):
    code, stranger = flow.code(), register(flow.tenant.platform).json()["client_id"]
    for changes in (
        {"redirect_uri": REDIRECT.replace("33418", "33419")},
        {"code_verifier": "x" * 43},
        {"client_id": stranger},
    ):
        assert flow.exchange(code, **changes).json()["error"] == "invalid_grant"
    assert flow.exchange(code, code_verifier=None).json()["error"] == "invalid_request"
    assert flow.refresh(code).json()["error"] == "invalid_grant"
    for grant_type in ("password", "client_credentials", "openid", "urn:ietf:params:oauth:grant-type:device_code"):
        assert flow.post("token", grant_type=grant_type, code=code).status_code == 400
    assert http.post(f"{flow.tenant.platform.url}/oauth/token?a=%zz", data={"a": "b"}).status_code == 400
    assert knock(flow.holder(flow.exchange(code))).status_code == 200


def test_web_pages_may_discover_register_and_get_tokens(platform):
    known = (".well-known/oauth-authorization-server", ".well-known/oauth-protected-resource/t/any/mcp")
    for path in (*known, "oauth/register", "oauth/token", "oauth/revoke"):
        preflight = http.options(f"{platform.url}/{path}", headers={"Origin": "https://page.example"})
        real = http.request("GET" if path in known else "POST", f"{platform.url}/{path}")
        assert preflight.status_code == 200 and real.status_code < 500
        assert {response.headers["Access-Control-Allow-Origin"] for response in (preflight, real)} == {"*"}
