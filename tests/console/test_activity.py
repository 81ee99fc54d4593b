"""The overview and the history."""

import html
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.console import member_session, operator_session
from tests.support.processes import eventually

SUM = 'await callTool("data_aggregate_sum", {values: [1, 2]})'
FILTER = 'await callTool("data_filter_records", {values: [1], min: 0})'
MARKUP = "<img src=x onerror=alert(1)>"


def listed(page):
    return re.findall(r'<tr id="row-([\w-]+)"', page)


def next_link(page):
    found = re.search(r'rel="next" href="[^"?]*([^"]+)"', page)
    return found and html.unescape(found[1])


def ids(tenant, path):
    return [row["id"] for row in tenant.rows(path)]


def figures(tenant, hours=24):
    from sandbox.statistics import statistics
    from tenants.callers import Caller
    from tenants.models import Tenant
    from tenants.scoping import tenant_scope

    with tenant_scope(tenant_id := Tenant.objects.get(slug=tenant.slug).pk):
        return statistics(Caller.at_command_line(tenant_id, tenant.slug), hours)


@pytest.fixture
def console(platform):
    return operator_session(platform)


def test_the_overview_shows_the_next_step_and_then_what_ran(make_tenant, console):
    tenant = make_tenant(rules=[{"tools": "data_filter_*", "action": "deny"}])
    page = console.get(f"t/{tenant.slug}/").text
    assert "Open the playground" in page and "<canvas" not in page

    for script in (f"{SUM}; {SUM}", FILTER, 'await callTool("made_up")', "await new Promise(r => setTimeout(r, 100))"):
        tenant.execute(script)

    eventually(lambda: figures(tenant)["total"]["executions"] == 4)
    for hours, steps in ((24, 24), (168, 7)):
        found = figures(tenant, hours)
        assert (len(found["series"]), sum(point["failed"] for point in found["series"])) == (steps, 2)
        assert found["errors"] == {"denied": 1, "unknown_tool": 1}
        assert (found["calls"], found["refused_calls"]) == (4, 2)
        assert [(use["tool"], use["calls"]) for use in found["top_tools"]] == [
            ("data_aggregate_sum", 2),
            ("data_filter_records", 1),
        ]
        assert {use["tool"] for use in found["most_refused"]} == {"data_filter_records", ""}
    slowest = max(row["duration_ms"] for row in tenant.rows("executions/"))
    assert slowest <= found["total"]["p95_ms"] + 0.1 <= slowest * 1.2
    for hours in ("720", "nonsense"):
        page = console.get(f"t/{tenant.slug}/?hours={hours}").text
        assert "<canvas" in page and "50.0%" in page and "Healthy" in page


def test_an_agent_sees_only_what_it_ran(make_tenant):
    tenant = make_tenant()
    tenant.execute(SUM)
    [execution], [call] = ids(tenant, "executions/"), ids(tenant, "calls/")
    agent, home = member_session(tenant, "agent"), f"t/{tenant.slug}/"
    eventually(lambda: "page" in agent.submit(f"{home}playground/", script=SUM).text)  # membership takes a moment

    overview = agent.get(home).text
    assert tenant.endpoint in overview and "<canvas" not in overview
    for path in ("", "executions/", "executions/?status=succeeded", "executions/calls/?tool=data_aggregate_sum"):
        [own] = listed(agent.get(home + path).text)
        assert own not in (execution, call)
    assert listed(agent.get(f"{home}executions/?caller={tenant.rows('calls/')[0]['caller']}").text) == []
    for path in (f"executions/{execution}/", f"executions/calls/{call}/", f"playground/?execution={execution}"):
        assert agent.get(home + path).status_code == 404


def test_filters_narrow_the_lists_and_bad_ones_are_explained(make_tenant, console):
    tenant = make_tenant()
    second = tenant.with_new_key()
    tenant.execute(SUM)
    second.execute(f"{FILTER}; throw 1")
    [good], [bad] = ids(tenant, "executions/"), second.rows("executions/")
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%Y-%m-%dT%H:%M}"

    expected = {
        "": [bad["id"], good],
        "?status=succeeded": [good],
        f"?caller={bad['caller']}": [bad["id"]],
        f"?caller={bad['caller']}&status=succeeded": [],
        f"?since={tomorrow}": [],
        f"?until={tomorrow}&status=failed&caller={bad['caller']}": [bad["id"]],
        "calls/?tool=data_aggregate_sum": ids(tenant, "calls/"),
        f"calls/?execution={bad['id']}": ids(second, "calls/"),
    }
    assert {query: listed(console.get(f"t/{tenant.slug}/executions/{query}").text) for query in expected} == expected
    for query in ("since=soon", "until=0001-01-01", "status=odd", "before=1", "caller=%00"):
        page = console.get(f"t/{tenant.slug}/executions/?{query}").text
        assert f'role="alert">{query.partition("=")[0]}: ' in page and listed(page) == []


def test_lists_and_the_waterfall_page_through_every_call(make_tenant, console):
    tenant = make_tenant(max_tool_calls=200)
    tenant.execute(f'for (let i = 0; i < 119; i++) {SUM}; await callTool("made_up")')
    execution = f"t/{tenant.slug}/executions/{ids(tenant, 'executions/')[0]}/"

    def pages(path):
        found = [console.get(path).text]
        while link := next_link(found[-1]):
            found.append(console.get(path + link).text)
        return found

    def numbers(page):
        return [int(seq) for seq in re.findall(r'id="call-(\d+)"', page)]

    lists = pages(f"t/{tenant.slug}/executions/calls/")
    assert [call for page in lists for call in listed(page)] == ids(tenant, "calls/")
    assert [numbers(page) for page in pages(execution)] == [list(range(1, 101)), list(range(101, 121))]
    assert numbers(console.get(f"{execution}?problems=1").text) == [120]
    assert numbers(console.get(re.search(r'href="/console/([^"]+)#call-120', lists[0])[1]).text) == [120]


def test_a_search_with_several_filters_gives_up_and_goes_on_without_a_gap(make_tenant, monkeypatch):
    from sandbox import history
    from sandbox.models import Call
    from tenants.callers import Caller
    from tenants.models import Tenant
    from tenants.scoping import tenant_scope

    tenant = make_tenant()
    tenant.execute(f"for (let i = 0; i < 9; i++) {{ {SUM}; {FILTER} }}")
    monkeypatch.setattr(history, "MAX_SEARCHED_ROWS", 2)
    pages, before = [], None
    with tenant_scope(tenant_id := Tenant.objects.get(slug=tenant.slug).pk):
        chosen = history.CallFilter({"status": "ok", "tool": "data_aggregate_sum"}, Call.objects.none())
        assert chosen.is_valid()
        while before or not pages:
            rows, before = history.search(Caller.at_command_line(tenant_id), Call, chosen, before)
            pages.append([str(row.pk) for row in rows])

    assert len(pages) > 2
    assert [call for page in pages for call in page] == ids(tenant, "calls/?tool=data_aggregate_sum")


def test_an_execution_shows_its_failing_line_and_its_calls_as_text(make_tenant, console):
    tenant = make_tenant(rules=[{"tools": "data_transform_*", "action": "allow"}])
    tenant.execute(f'return "{MARKUP}"')
    tenant.execute(f"""\r\n/* {MARKUP}\r\n*/ console.log("{MARKUP}");
        await callTool("data_transform_format", {{prefix: "{MARKUP}", values: [9007199254740993n]}});
        await callTool("{MARKUP}").catch(() => null);
        throw new Error("{MARKUP}");""")
    home = f"t/{tenant.slug}/executions/"

    failed, returned = (console.get(f"{home}{execution}/").text for execution in ids(tenant, "executions/"))
    unknown, allowed = (console.get(f"{home}calls/{call}/").text for call in ids(tenant, "calls/"))

    assert re.search(r'id="failing-line">(.*?)</div>', failed)[1].count(">throw<") == 1
    assert "rules[0]: allow data_transform_*" in allowed and ">9007199254740993<" in allowed
    for page in (failed, returned, unknown, allowed, console.get(f"{home}calls/").text):
        assert "&lt;img" in page and MARKUP not in page


def test_odd_payloads_are_shown(make_tenant, console, upstream):
    tenant = make_tenant(upstream.source())
    values = ['""', "null", r'"\ud800\0"', r'({"\ud800": 1n << 200n})', '"é".repeat(20000)', "[" * 190 + "]" * 190]
    for value in values:
        tenant.execute(f'const value = {value}; await callTool("up_echo", {{value}}).catch(() => 0); return value')

    home = f"t/{tenant.slug}/executions/"
    pages = [console.get(f"{home}{execution}/") for execution in ids(tenant, "executions/")]
    pages += [console.get(f"{home}calls/{call}/") for call in ids(tenant, "calls/")]

    assert [page.status_code for page in pages] == [200] * 2 * len(values)
    assert "Only the start of its" in pages[1].text


def test_a_script_that_is_slow_to_highlight_is_shown_whole(make_tenant, console):
    tenant = make_tenant(timeout_ms=100)
    tenant.execute(script := "/* " * 33_000 + "the end")

    page = console.get(f"t/{tenant.slug}/executions/{ids(tenant, 'executions/')[0]}/").text

    assert re.sub("<.*?>", "", re.search(r'id="script".*?>(.*)', page)[1]) == script
