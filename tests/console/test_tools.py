import html
import re

import pytest

from tests.support.console import member_session
from tests.support.processes import eventually
from tests.support.upstream import READ, tool


def listed(session, tenant, **query):
    page = session.get(f"t/{tenant.slug}/tools/", params=query).raise_for_status()
    return re.findall(r'<p class="cm-link cm-mono">(.*?)</p>', page.text)


def test_browsing_is_paged_and_search_ranks_as_for_the_model(make_tenant, upstream):
    upstream.page_size = 100
    upstream.tools += [tool(f"many{number}", READ) for number in range(50)]
    tenant = make_tenant(upstream.source(), allow_destructive=True)
    admin = member_session(tenant, "admin")
    first, second = (listed(admin, tenant, page=number) for number in (1, 2))
    assert len(first) == 50 and len({*first, *second}) == 62
    assert listed(admin, tenant, source="up", only="write") == ["up_save", "up_slow_save"]
    found = re.findall(r"^\w+", tenant.call("search", query="saving records").text, re.M)
    assert listed(admin, tenant, q="saving records") == found
    assert "no embedding model" in admin.get(f"t/{tenant.slug}/tools/?q=%00&page=x&source=%00").text


def test_a_tool_is_shown_as_the_model_sees_it(make_tenant):
    tenant = make_tenant()
    page = html.unescape(member_session(tenant, "agent").get(f"t/{tenant.slug}/tools/data_aggregate_sum/").text)
    assert tenant.call("search", query="data_aggregate_sum", limit=1).text in page
    assert tenant.call("get_schema", tools=["data_aggregate_sum"]).text in page


@pytest.mark.parametrize("role", ["agent", "auditor"])
def test_others_see_only_what_their_policy_lets_run(make_tenant, upstream, role):
    tenant = make_tenant(upstream.source(), rules=[{"tools": ["data_*", "up_save"], "action": "deny"}])
    session, tools = member_session(tenant, role), f"t/{tenant.slug}/tools/"
    assert listed(session, tenant, q="record") == ["up_slow_save"]
    assert listed(session, tenant, source="data") == listed(session, tenant, only="destructive") == []
    assert "<option>data</option>" not in session.get(tools).text
    assert session.get(f"{tools}up_wipe/").status_code == 404
    assert session.submit(f"{tools}up_add/", enabled="false").status_code == 403


def test_disabling_a_tool_and_correcting_its_effect(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    admin, page = member_session(tenant, "admin"), f"t/{tenant.slug}/tools/up_bare/"
    assert "counts as destructive" in admin.get(page).text
    admin.submit(page, effect_override="harmless")
    assert "is not one of" in admin.get(page).text
    admin.submit(page, effect_override="read")
    eventually(lambda: not tenant.execute("return callTool('up_bare')").result["isError"])
    admin.submit(page, enabled="false")
    eventually(lambda: tenant.execute("return callTool('up_bare')").result["isError"])
    assert listed(admin, tenant, only="disabled") == listed(admin, tenant, q="bare") == ["up_bare"]


def test_names_and_descriptions_stay_text(make_tenant, upstream):
    # The catalog strips tags from a description, and then decodes its entities.
    upstream.tools = [tool("x/../../sources", READ, "&lt;img src=x&gt;")]
    tenant = make_tenant(upstream.source())
    admin = member_session(tenant, "admin")
    listing = admin.get(f"t/{tenant.slug}/tools/?source=up").text
    [link] = re.findall(r'href="/console/([^"]*up_x[^"]*)"', listing)
    assert "/../" not in link
    for page in (listing, admin.get(link).raise_for_status().text):
        assert "&lt;img src=x" in page and "<img src=x" not in page
