import json

from tests.support.console import member_session
from tests.support.processes import eventually

SUM = 'return (await callTool("data_aggregate_sum", {values: [1, 2]})).sum'


def run(session, tenant, script, **fields):
    response = session.submit(f"t/{tenant.slug}/playground/", script=script, **fields)
    return response.status_code, [json.loads(line) for line in response.text.splitlines() if line.startswith("{")]


def with_strict_policy(tenant):
    tenant.file["policies"]["strict"] = {"rules": [{"tools": "data_aggregate_*", "action": "deny"}]}
    tenant.platform.apply(tenant.file)
    return tenant


def test_only_an_admin_chooses_the_policy(make_tenant):
    tenant = with_strict_policy(make_tenant())
    admin, auditor = member_session(tenant, "admin"), member_session(tenant, "auditor")

    _, (started, ended) = run(admin, tenant, SUM, policy="strict")
    assert json.loads(ended["reply"][0])["error"]["code"] == "denied"
    assert "<dd>strict</dd>" in admin.get(tenant.platform.url + started["page"]).text
    assert run(auditor, tenant, SUM)[1][1] == {"reply": ["3"]}
    assert run(auditor, tenant, SUM, policy="strict")[0] == 403
    assert "strict" not in auditor.get(f"t/{tenant.slug}/playground/").text
    assert run(admin, tenant, SUM, policy="gone") == (400, [{"problem": "There is no policy named 'gone'."}])
    assert run(admin, tenant, "") == (400, [{"problem": "Write a script first."}])


def test_completions_are_the_tools_that_the_policy_lets_run(make_tenant):
    tenant = with_strict_policy(make_tenant())
    admin = member_session(tenant, "admin")

    def names(query):
        return [tool["name"] for tool in admin.get(f"t/{tenant.slug}/playground/tools/?{query}").json()["tools"]]

    assert names("typed=SUM") == ["data_aggregate_sum"]
    assert sorted(names("policy=strict")) == ["data_filter_records", "data_transform_format"]


def test_calls_show_while_a_script_runs_and_leaving_cancels_it(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    agent = member_session(tenant, "agent")
    fields = {"csrfmiddlewaretoken": agent.cookies["csrftoken"], "script": 'await callTool("up_wait", {})'}

    with agent.stream("POST", f"t/{tenant.slug}/playground/", data=fields) as response:
        lines = response.iter_lines()
        page = tenant.platform.url + json.loads(next(lines))["page"]
        eventually(lambda: 'id="call-1" data-status="started"' in agent.get(page).text)

    eventually(lambda: "The client disconnected" in agent.get(page).text)
