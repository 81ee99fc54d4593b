"""What ends a client's access, and what does not."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.console import member_session
from tests.support.oauth import Flow, knock, register
from tests.support.processes import eventually, in_background


def sql(platform, statement, *values):
    return platform.db.sql(statement, *values)


def expire(flow, secret, in_s=0):
    from tenants.models import Key

    moment = f"{datetime.now(UTC) + timedelta(seconds=in_s):%F %T.%f}"
    statement = "UPDATE tenants_clienttoken SET expires_at = ? WHERE digest = ?"
    sql(flow.tenant.platform, statement, moment, Key.digest_of(secret))


def revocations(session, tenant):
    return re.findall(r'action="/console/(.*?/revoke/)"', session.get(f"t/{tenant.slug}/clients/").text)


def revoke_in_console(flow, code):
    [address] = revocations(flow.session, flow.tenant)
    assert flow.session.submit(address).status_code == 302


def give_up(flow, code):
    assert flow.post("revoke", token=flow.tokens["refresh_token"]).status_code == 200


def reuse_code(flow, code):
    assert flow.exchange(code).json()["error"] == "invalid_grant"


def reuse_refresh_token(flow, code):
    spent = flow.tokens["refresh_token"]
    flow.holder(flow.refresh(spent))
    expire(flow, flow.tokens["refresh_token"], in_s=timedelta(days=30, seconds=-61).total_seconds())  # 61 s old
    assert flow.refresh(spent).json()["error"] == "invalid_grant"


def remove_member(flow, code):
    admin = flow.tenant.with_new_key("--role", "admin")
    [member] = admin.rows("members/")
    member_session(flow.tenant, "admin").submit(f"t/{admin.slug}/members/{member['id']}/remove/")


def deactivate(flow, code):
    from django.contrib.auth.models import User

    user = User.objects.get(username=flow.session.username)
    user.is_active = False
    user.save()


@pytest.mark.parametrize(
    "end", [revoke_in_console, give_up, reuse_code, reuse_refresh_token, remove_member, deactivate]
)
def test_ending_a_grant_stops_its_tokens_and_scripts_on_another_node(flow, second_node, end):
    holder = replace(flow.holder(flow.exchange(code := flow.code())), platform=second_node)
    running = in_background(holder.execute, "await new Promise(done => setTimeout(done, 10_000))")
    auditor = flow.tenant.with_new_key("--role", "auditor")
    eventually(lambda: auditor.rows("executions/?status=running"))
    end(flow, code)
    assert "access has ended" in running.result().message
    assert knock(holder).status_code == 401
    assert flow.refresh(flow.tokens["refresh_token"]).json()["error"] == "invalid_grant"


def test_a_client_may_race_with_itself_across_nodes_until_it_uses_the_next_token(flow, second_node):
    flow.connect()
    first = flow.tokens["refresh_token"]
    elsewhere = Flow(replace(flow.tenant, platform=second_node), flow.session, flow.client_id)
    attempts = [in_background(client.refresh, first) for client in (flow, elsewhere) * 2]
    replies = [attempt.result() for attempt in attempts] + [flow.refresh(first)]
    assert [knock(flow.holder(reply)).status_code for reply in replies] == [200] * 5
    [second] = {reply.json()["refresh_token"] for reply in replies}
    holder = flow.holder(flow.refresh(second))
    assert flow.refresh(first).json()["error"] == "invalid_grant"
    eventually(lambda: knock(holder).status_code == 401)


def test_expiry_and_refresh_stop_no_script_and_reload_nothing(flow):
    from codemode_platform.oauth.upkeep import prune

    holder, revision = flow.connect(), "SELECT revision FROM tenants_tenant WHERE slug = ?"
    before = sql(holder.platform, revision, holder.slug)
    expire(flow, holder.key, in_s=1.5)
    script = "await new Promise(done => setTimeout(done, 2000)); return callTool('data_aggregate_sum', {values: [2]})"
    running = in_background(holder.execute, script)
    eventually(lambda: knock(holder).status_code == 401)
    renewed = flow.holder(flow.refresh(flow.tokens["refresh_token"]))
    prune()
    assert running.result().value["sum"] == 2
    assert knock(renewed).status_code == 200
    assert sql(holder.platform, revision, holder.slug) == before


def test_expired_codes_and_refresh_tokens_are_refused(flow):
    flow.connect()
    code, token = flow.code(), flow.tokens["refresh_token"]
    expire(flow, code)
    expire(flow, token)
    assert {reply.json()["error"] for reply in (flow.exchange(code), flow.refresh(token))} == {"invalid_grant"}


def test_a_token_is_looked_up_once_and_an_invented_one_never(flow):
    holder = flow.connect()
    assert knock(holder).status_code == 200
    sql(holder.platform, "ALTER TABLE tenants_clienttoken RENAME TO unreadable")
    try:
        statuses = [knock(replace(holder, key=key)).status_code for key in (holder.key, holder.key + "x", "cmo_a.b.c")]
    finally:
        sql(holder.platform, "ALTER TABLE unreadable RENAME TO tenants_clienttoken")
    assert statuses == [200, 401, 401]


def test_a_token_follows_its_members_policy(flow):
    holder, admin = flow.connect(), flow.tenant.with_new_key("--role", "admin")
    script = "return callTool('data_aggregate_sum', {values: [2]})"
    assert holder.execute(script).value["sum"] == 2
    flow.tenant.file["policies"]["strict"] = {"max_tool_calls": 0}
    flow.tenant.change_policy()
    [member] = admin.rows("members/")
    member_session(admin, "admin").submit(f"t/{admin.slug}/members/{member['id']}/", role="agent", policy="strict")
    eventually(lambda: holder.execute(script).result["isError"])
    assert holder.execute(script).code == "call_limit"


def test_members_see_their_own_grants_and_admins_all(flow):
    tenant, admin = flow.tenant, member_session(flow.tenant, "admin")
    auditor = Flow(tenant, member_session(tenant, "auditor"), flow.client_id)
    first, second, others = flow.connect(), flow.connect(), auditor.connect()
    assert [len(revocations(session, tenant)) for session in (flow.session, auditor.session, admin)] == [2, 1, 3]
    address = revocations(flow.session, tenant)[0]
    assert auditor.session.submit(address).status_code == 404
    admin.submit(address)
    eventually(lambda: knock(second).status_code == 401)
    assert [knock(holder).status_code for holder in (first, others)] == [200, 200]
    logged = tenant.with_new_key("--role", "auditor").rows("changes/")
    assert [(row["action"], row["actor_name"]) for row in logged if row["kind"] == "client grant"] == [
        ("deleted", admin.username),
        ("created", auditor.session.username),
        *[("created", flow.session.username)] * 2,
    ]


def test_nothing_secret_is_stored(flow):
    client = register(flow.tenant.platform, token_endpoint_auth_method="client_secret_post").json()
    flow.client_id = client["client_id"]
    flow.holder(flow.exchange(code := flow.code(), client_secret=client["client_secret"]))
    stored = flow.tenant.platform.db.text()
    secrets = (code, flow.tokens["access_token"], flow.tokens["refresh_token"], client["client_secret"])
    assert flow.client_id in stored and not any(secret in stored for secret in secrets)


def test_pruning_keeps_only_what_can_still_be_used(flow, monkeypatch):
    from codemode_platform.oauth import upkeep

    platform, now = flow.tenant.platform, datetime.now(UTC)
    flow.connect()
    unused = Flow(flow.tenant, flow.session)
    unused.code()

    def left_after(days):
        with monkeypatch.context() as patch:
            patch.setattr(upkeep.timezone, "now", lambda: now + timedelta(days))
            upkeep.prune()
        tokens = "SELECT kind FROM tenants_clienttoken JOIN tenants_tenant t ON t.id = tenant_id WHERE slug = ?"
        clients = "SELECT client_id FROM oauth2_provider_application WHERE client_id IN (?, ?)"
        return sql(platform, tokens, flow.tenant.slug), sql(platform, clients, flow.client_id, unused.client_id)

    assert left_after(2) == ([("refresh",)], [(flow.client_id,)])
    assert left_after(31) == ([], [(flow.client_id,)])
    assert left_after(91) == ([], [])
    assert sql(platform, "SELECT * FROM django_session") == []
