import asyncio
import json
import re
from html import unescape

import pytest
from django.core.management import CommandError

from tests.support.console import PASSWORD, Session, chromium_page, member_session
from tests.support.oauth import Flow, allow
from tests.support.platform import Tenant, http
from tests.support.processes import eventually, in_background
from tests.support.provider import CLIENT, SECRET, Provider, approve, connect, start_sign_in

WHOAMI, SAVE = "return await callTool('up_whoami')", "return await callTool('up_save')"
each_kind = pytest.mark.parametrize("kind", ["mcp", "openapi"])


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def play(session, tenant, script=WHOAMI):
    """The value or the failure of a member's script."""
    lines = session.submit(f"t/{tenant.slug}/playground/", script=script).text.splitlines()
    return json.loads(json.loads(lines[-1])["reply"][0])


def code_of(reply):
    return reply.get("error", {}).get("code")


def becomes(session, tenant, person, script=WHOAMI):
    return eventually(lambda: play(session, tenant, script).get("person") == person)


def stored(tenant):
    """The tenant's OAuth records, as the database has them."""
    from tenants.models import OAuthRecord

    return list(OAuthRecord._base_manager.filter(tenant__slug=tenant.slug).values_list("encrypted_value", flat=True))


def patch(tenant, **values):
    admin = tenant.with_new_key("--role", "admin")
    address = f"{tenant.platform.url}/api/v1/tenants/{tenant.slug}/sources/up/"
    return http.patch(address, json=values, headers=admin.headers)


@pytest.fixture
def make_connected(make_tenant, provider):
    def make(kind="mcp", account="shared", **policy):
        tenant = make_tenant(provider.source(kind, account), **policy)
        connect(admin := member_session(tenant, "admin"), tenant, "ada")
        becomes(admin, tenant, "ada")
        return tenant, admin

    return make


@each_kind
def test_client_credentials(make_tenant, provider, kind):
    tenant = make_tenant(provider.source(kind, "client"))
    assert tenant.execute(WHOAMI).value == {"person": CLIENT, "echo": "Bearer [redacted]"}
    provider.grants.clear()
    provider.access.clear()
    assert len(tenant.execute("await Promise.all([1, 2, 3, 4].map(() => callTool('up_save')))").value) == 4
    assert (provider.grants, provider.saved) == (["client_credentials"], [CLIENT] * 4)
    assert SECRET not in tenant.platform.command("export", tenant.slug)
    assert "invalid_client" in patch(tenant, client_secret="a wrong one").text


@each_kind
def test_a_shared_account(platform, make_tenant, provider, kind):
    tenant = make_tenant(provider.source(kind, "shared"))
    assert "An admin connects its shared account" in platform.apply(tenant.file)
    admin, agent = member_session(tenant, "admin"), member_session(tenant, "agent")
    assert agent.submit(f"t/{tenant.slug}/connections/up/").status_code == 403
    connect(admin, tenant, "robot")
    becomes(agent, tenant, "robot")
    assert tenant.execute(WHOAMI).value["person"] == "robot"
    platform.apply(tenant.file)
    assert stored(tenant) and not any(token in value for token in provider.access for value in stored(tenant))

    assert agent.submit(f"t/{tenant.slug}/connections/up/end/").status_code == 403
    admin.submit(f"t/{tenant.slug}/connections/up/end/")
    eventually(lambda: code_of(play(agent, tenant)) == "authorization_required")
    assert (provider.revoked, stored(tenant)) == (["robot"], [])
    changes = tenant.with_new_key("--role", "admin").rows("changes/")
    logged = [(change["action"], change["name"]) for change in changes if change["kind"] == "connection"]
    assert logged == [("deleted", "up (shared)"), ("created", "up (shared)")]


@each_kind
def test_each_member_is_themselves(make_connected, provider, kind):
    tenant, ada = make_connected(kind, "member")
    bob = member_session(tenant, "agent")
    eventually(lambda: code_of(play(bob, tenant)) != "denied")  # until the server knows of him
    refused = play(bob, tenant, SAVE)
    assert (code_of(refused), refused["calls"]) == ("authorization_required", [])
    link = re.search(r"http\S+", refused["error"]["message"])[0]
    assert (ada.get(link).status_code, ada.submit(link).status_code, bob.get(link).status_code) == (403, 403, 200)
    assert "needs a member's sign-in" in tenant.execute(WHOAMI).message

    connect(bob, tenant, "bob")
    becomes(bob, tenant, "bob")
    assert [play(person, tenant, SAVE)["echo"] for person in (ada, bob, ada)] == ["Bearer [redacted]"] * 3
    assert provider.saved == ["ada", "bob", "ada"]
    assert Flow(tenant, bob).connect().execute(WHOAMI).value["person"] == "bob"  # so not with his client's token
    assert f"{ada.username}, the admin who" in ada.get(f"t/{tenant.slug}/sources/up/status/").text

    ada.submit(f"t/{tenant.slug}/connections/up/end/")
    eventually(lambda: code_of(play(ada, tenant)) == "authorization_required")
    assert play(bob, tenant)["person"] == "bob"
    assert "Nobody, until an admin connects" in ada.get(f"t/{tenant.slug}/sources/up/status/").text


@pytest.mark.parametrize("account", ["member", "shared"])
def test_a_callback_finished_by_another_user_is_refused(make_tenant, provider, account):
    tenant = make_tenant(provider.source("mcp", account))
    ada, bob = member_session(tenant, "admin", "ada"), member_session(tenant, "admin", "bob")
    start_sign_in(bob, tenant)
    callback = approve(start_sign_in(ada, tenant), "ada")
    assert "not started by you" in bob.get(callback, follow_redirects=True).text
    assert provider.grants == []
    assert "Connected up." in ada.get(callback, follow_redirects=True).text


def test_a_refused_write_is_sent_once_more_and_a_lost_grant_asks_for_a_sign_in(make_connected, provider):
    tenant, ada = make_connected("mcp", "member")
    provider.access.clear()
    assert play(ada, tenant, SAVE)["person"] == "ada"
    provider.access.clear()
    provider.refresh.clear()
    refused = play(ada, tenant, SAVE)
    assert (code_of(refused), refused["calls"], provider.saved) == ("authorization_required", [], ["ada"])
    assert "Needs a new sign-in" in ada.get(f"t/{tenant.slug}/connections/").text
    connect(ada, tenant, "another")
    becomes(ada, tenant, "another")  # on a session of its own, since the server refuses Ada's


def test_two_processes_spend_a_rotating_token_once(platform, make_connected, provider, tmp_path):
    tenant, _ = make_connected("openapi")
    (tmp_path / "script.js").write_text(WHOAMI)
    provider.access.clear()
    provider.gate.clear()
    provider.requests.clear()
    command = in_background(platform.shell, "run", tenant.slug, tmp_path / "script.js")
    eventually(lambda: "refresh_token" in provider.grants, 60)
    server = in_background(tenant.execute, WHOAMI)
    eventually(lambda: provider.requests.count(("GET", "/whoami")) == 2)  # both are refused, and one holds the lock
    provider.gate.set()
    assert json.loads(command.result().stdout)["person"] == server.result().value["person"] == "ada"
    assert provider.grants.count("refresh_token") == 1


def test_a_script_that_ends_during_a_refresh_loses_no_token(make_connected, provider):
    tenant, _ = make_connected(timeout_ms=500)
    provider.access.clear()
    provider.gate.clear()
    assert tenant.execute(WHOAMI).code == "timeout"
    eventually(lambda: "refresh_token" in provider.grants)
    provider.gate.set()
    assert eventually(lambda: tenant.execute(WHOAMI).result.get("isError") is False)
    assert provider.grants.count("refresh_token") == 1


def test_calls_read_no_tokens_and_an_idle_session_is_closed(make_connected, provider, monkeypatch):
    from tenants import registry
    from tenants.effects import Effect
    from tenants.sources.base import ToolCall
    from tenants.sources.oauth.store import AccountStore

    tenant, _ = make_connected("mcp", "member")
    before = set(provider.sessions)

    async def call_and_idle():
        tenants = registry.Registry(keeps_sources_synced=False)
        active = await tenants.tenant(tenant.slug)
        [ada] = [caller for caller in active.snapshot.callers.values() if caller.id.startswith("user:")]
        call = ToolCall("whoami", {}, None, Effect.READ, {}, ada)
        await active.connection("up", ada).call(call)
        monkeypatch.delattr(AccountStore, "get")
        assert json.loads(await active.connection("up", ada).call(call))["person"] == "ada"
        assert set(provider.sessions) > before
        monkeypatch.setattr("tenants.active.CLOSE_IDLE_AFTER_S", 0)
        await asyncio.to_thread(eventually, lambda: set(provider.sessions) == before)
        await tenants.close()

    asyncio.run(call_and_idle())


def test_tokens_go_with_their_settings_member_and_source(make_connected, provider):
    from tenants.models import Member

    tenant, ada = make_connected("openapi", "member")
    oauth = provider.source("openapi", "member")["oauth"]
    assert patch(tenant, oauth=oauth | {"scopes": ["more"]}).json()["has_credentials"] and stored(tenant)
    assert not patch(tenant, oauth=oauth | {"token_url": f"{provider.origin}/other"}).json()["has_credentials"]
    assert stored(tenant) == []
    eventually(lambda: code_of(play(ada, tenant)) == "authorization_required")

    tenant.platform.apply(tenant.file)
    connect(bob := member_session(tenant, "agent"), tenant, "bob")
    member = Member._base_manager.get(user__username=bob.username)
    ada.submit(f"t/{tenant.slug}/members/{member.pk}/remove/")
    assert stored(tenant) == []
    connect(ada, tenant, "ada")
    ada.submit(f"t/{tenant.slug}/sources/up/delete/")
    assert stored(tenant) == []


def test_a_new_revocation_address_gets_neither_the_secret_nor_a_token(make_connected, provider):
    tenant, _ = make_connected("openapi", "member")
    oauth = provider.source("openapi", "member")["oauth"] | {"revocation_url": f"{provider.origin}/other"}
    assert not patch(tenant, oauth=oauth).json()["has_credentials"]
    assert stored(tenant) == []


def test_an_admin_cannot_point_a_sync_at_what_another_admins_token_opens(make_connected, provider):
    tenant, _ = make_connected("openapi", "member")
    patch(tenant, spec=f"{provider.origin}/save")
    assert ("GET", "/save") in provider.requests
    assert provider.saved == []


def test_people_see_who_will_receive_their_tokens(make_tenant, provider):
    with Provider() as api:
        tenant = make_tenant(provider.source("openapi", "member") | {"base_url": api.origin})
    page = member_session(tenant, "agent").submit(f"t/{tenant.slug}/connections/up/")
    assert f"trust {api.origin} and {provider.origin} with the account" in page.text


def test_an_api_with_an_issuer_and_a_guarded_document(make_tenant, provider):
    provider.guards_document = True
    tenant = make_tenant(provider.source("openapi", "member", issuer=provider.origin))
    assert tenant.tools("source=up") == []
    assert "An admin connects their own account" in tenant.platform.apply(tenant.file)
    ada = member_session(tenant, "admin")
    assert "resource=" not in start_sign_in(ada, tenant)
    connect(ada, tenant, "ada")
    becomes(ada, tenant, "ada")
    assert ("POST", "/") not in provider.requests


def test_the_providers_addresses_pass_the_egress_guard(make_tenant, provider):
    with Provider("127.0.0.2") as unlisted:  # only 127.0.0.1 is allowed
        provider.advertised = {"token_endpoint": f"{unlisted.origin}/token"}
        with pytest.raises(CommandError, match=r"127\.0\.0\.2 is not a public address"):
            make_tenant(provider.source("mcp", "client"))
        with pytest.raises(CommandError, match=r"127\.0\.0\.2 is not a public address"):
            make_tenant(provider.source("mcp", "shared", issuer=unlisted.origin))
        provider.advertised = {"registration_endpoint": f"{unlisted.origin}/registration"}
        tenant = make_tenant(provider.source("mcp", "member"))
        ada = member_session(tenant, "admin")
        ada.submit(f"t/{tenant.slug}/connections/up/")
        assert "127.0.0.2 is not a public address" in ada.get(f"t/{tenant.slug}/connections/").text
    assert unlisted.connections == []


def test_settings_that_cannot_work_are_refused(make_tenant, provider):
    here, client = provider.origin, {"account": "shared", "client_id": CLIENT}
    for settings, problem in [
        ({"oauth": {"account": "everyone"}}, "oauth.account"),
        ({"oauth": {"account": "client"}}, "oauth.client_id"),
        ({"oauth": client}, "oauth.issuer"),
        ({"oauth": client | {"token_url": here}}, "oauth.authorization_url"),
        ({"oauth": client | {"token_url": here, "authorization_url": "javascript:1"}}, "Give a whole address"),
        ({"oauth": client | {"account": "client", "issuer": here}}, "client_secret"),
        ({"oauth": None, "client_secret": SECRET}, "no effect without oauth"),
        ({"headers": {"authorization": "Bearer other"}}, "OAuth sets Authorization"),
        ({"url": f"{here}/mcp?api_key=hidden"}, "cannot hold a secret"),
    ]:
        with pytest.raises(CommandError, match=problem):
            make_tenant(provider.source("mcp", "shared") | settings)
    with pytest.raises(CommandError, match="An API needs it"):
        make_tenant(provider.source("openapi", "shared") | {"oauth": {"account": "shared"}, "client_secret": None})


def test_adding_and_connecting_in_a_browser(platform, make_tenant, provider):
    tenant = make_tenant()
    ada = member_session(tenant, "admin")
    with chromium_page(platform) as page:
        page.context.add_cookies([{"name": "sessionid", "value": ada.cookies["sessionid"], "url": platform.url}])
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(f"t/{tenant.slug}/sources/add/")
        page.fill("[name=name]", "up")
        page.fill("[name=url]", f"{provider.origin}/mcp")
        page.select_option("[name=oauth]", "member")
        page.get_by_text("OAuth client and provider").click()
        for name, value in {
            "oauth_client_id": CLIENT,
            "client_secret": SECRET,
            "oauth_issuer": provider.origin,
        }.items():
            page.fill(f"[name={name}]", value)
        page.get_by_role("button", name="Add source").click()
        page.get_by_role("button", name="Connect", exact=True).click()
        page.get_by_role("link", name="Continue to 127.0.0.1").click()
        page.get_by_text("Connected up.").wait_for()
        becomes(ada, tenant, "someone")
        assert SECRET not in unescape(ada.get(f"t/{tenant.slug}/sources/up/edit/").text)
        page.get_by_role("button", name="Disconnect").click()
        page.get_by_text("its provider has revoked the access").wait_for()


def test_another_codemode_instance_sees_two_people(make_tenant, own_platform):
    with own_platform.serving() as far:
        demo = Tenant(far, "demo", "").with_new_key("--role", "admin")
        source = {"name": "up", "kind": "mcp", "url": demo.endpoint, "oauth": {"account": "member"}}
        tenant = make_tenant(source | {"effects": {"execute": "write"}})
        for name, role in {"ada": "admin", "bob": "agent"}.items():
            here, there = member_session(tenant, role, name), Session(far)
            invited = http.post(f"{far.url}/api/v1/tenants/demo/invitations/", json={}, headers=demo.headers)
            there.submit(invited.json()["link"], username=name, password1=PASSWORD, password2=PASSWORD)
            assert "Connected up." in here.get(allow(there, start_sign_in(here, tenant)), follow_redirects=True).text
            script = f"return await callTool('up_execute', {{script: 'return {{person: \"{name}\"}}'}})"
            becomes(here, tenant, name, script)
        ran = {(row["caller_name"], row["script"]) for row in demo.rows("executions/")}
    assert ran == {(name, f'return {{person: "{name}"}}') for name in ("ada", "bob")}
