import re

import pytest
from playwright.sync_api import expect

from tests.support.console import chromium_page, member_session
from tests.support.processes import eventually

SUM = "return callTool('data_aggregate_sum', {values: [1]})"


def rules(*rows):
    return {f"rule-{column}": [row[at] for row in rows] for at, column in enumerate(("action", "tools", "when"))}


@pytest.fixture
def tenant(make_tenant, upstream):
    return make_tenant(upstream.source())


@pytest.fixture
def submit(tenant):
    admin = member_session(tenant, "admin")
    return lambda path, **fields: admin.submit(f"t/{tenant.slug}/policies/{path}", **fields)


def test_a_saved_policy_applies(tenant, submit):
    form = rules(("allow", "data_filter_records", ""), ("deny", "", ""), ("deny", "data_*, up_save", ""))
    assert submit("default/edit/", max_tool_calls=1, always_visible="up_add, ", **form).status_code == 302
    eventually(lambda: tenant.execute(SUM).result["isError"])
    assert "rules[1]: deny data_*, up_save" in tenant.execute(SUM).message
    assert tenant.execute("await callTool('up_echo'); await callTool('up_echo')").code == "call_limit"
    assert tenant.call("up_add", a=1, b=2).value == {"sum": 3}


def test_a_refusal_keeps_the_form_and_marks_the_place(tenant, submit):
    form = rules(("deny", "data_*", ""), ("deny", "", ""), ("deny", "", "args.a > 1"))
    page = submit("default/edit/", timeout_ms=900_001, **form).text
    rows = re.findall(r'<li class="cm-rule">.*?</li>', page, re.S)[:3]
    assert ["Give one pattern" in row for row in rows] == [False, False, True]
    assert "args.a &gt; 1" in rows[2] and "less than or equal to 900000" in page
    assert tenant.execute(SUM).value["sum"] == 1


def test_the_preview_says_what_is_hidden_and_why_and_saves_nothing(tenant, submit):
    form = rules(("deny", "data_*", ""), ("allow", "data_aggregate_sum", ""), ("deny", "nothing_*", ""))
    preview = submit("preview/", always_visible="up_wipe", **form).json()
    text = re.sub(r"<.*?>", "", preview["html"])
    for words in ("7 of 12 tools", "Rule 1 says deny", "Destructive", "Declares no effect", "always visible: up_wipe"):
        assert words in text
    assert [row["note"][:15] for row in preview["rules"]] == ["Decides 3 tools", "Decides nothing", "No tool matches"]
    assert tenant.execute(SUM).value["sum"] == 1


def test_the_preview_tells_held_and_conditional_tools_apart(submit):
    form = rules(("approve", "up_wipe", ""), ("deny", "up_add", "args.a > 1"), ("approve", "up_add", "args.c > 1"))
    preview = submit("preview/", **form).json()
    text = " ".join(re.sub(r"<.*?>", " ", preview["html"]).split())
    assert "11 of 12" in text and "Needs approval Rule 1 says approve 1 up_wipe" in text
    assert "Depends on arguments or caller Rule 2 says deny when args.a &gt; 1. Rule 3 says approve" in text
    notes = [row["note"] for row in preview["rules"]]
    assert notes[:2] == ["Decides 1 tool.", "Decides some calls of 1 tool."] and "declares args.c" in notes[2]
    assert "not valid CEL" in submit("preview/", **rules(("deny", "*", "args.a >"))).json()["rules"][0]["problem"]


def test_a_rehearsal_shows_what_would_differ_and_what_is_undecidable(tenant, submit):
    tenant.execute(
        "for (const args of [{n: 1}, {n: 9, note: '<i>'}, {n: 9, token: 'abcdefgh'}]) callTool('up_save', args)"
    )
    html = submit("rehearse/?policy=default", **rules(("deny", "up_save", "args.n > 5"))).json()["html"]
    assert "Of 3 recent calls" in html and "1 would be decided differently</b> and 1 is undecidable" in html
    assert "&lt;i&gt;" in html and "abcdefgh" not in html
    assert "Mend the marked rule" in submit("rehearse/", **rules(("deny", "*", "args.n >"))).json()["html"]
    assert tenant.execute("callTool('up_save', {n: 9})").value == {"n": 9}


def test_adding_and_deleting(submit):
    assert submit("add/", name="add").status_code == 302
    assert "already a policy" in submit("add/", name="add").text
    submit("add/delete/")
    assert submit("add/edit/").status_code == 404
    submit("default/delete/")
    assert "is in use by" in submit("add/", name="a b").text


def test_rules_are_picked_moved_and_removed_in_a_browser(tenant, platform):
    admin = member_session(tenant, "admin")
    with chromium_page(platform) as page:
        page.context.add_cookies([{"name": "sessionid", "value": admin.cookies["sessionid"], "url": platform.url}])
        page.goto(f"t/{tenant.slug}/policies/default/edit/")
        for typed, picked in (("dat", "data_*"), ("aggre", "data_aggregate_sum")):
            page.get_by_text("Add a rule").click()
            page.keyboard.type(typed)
            page.get_by_role("option", name=picked).click()
        page.get_by_label("Action").last.select_option("allow")
        expect(page.locator("#preview")).to_contain_text("7 of 12")
        page.get_by_label("Move up").last.click()
        expect(page.locator("#preview")).to_contain_text("8 of 12")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved default")).to_be_visible()
        expect(page.locator("[name=rule-tools]").first).to_have_value("data_aggregate_sum")
        page.get_by_label("Remove").last.click()
        expect(page.locator("#preview")).to_contain_text("10 of 12")


def test_saving_an_untouched_form_changes_nothing(tenant, platform):
    tenant.change_policy(search_description="\n Two\nlines\n", rules=[{"tools": ["a", "b*"], "action": "deny"}])
    admin = member_session(tenant, "admin")
    with chromium_page(platform) as page:
        page.context.add_cookies([{"name": "sessionid", "value": admin.cookies["sessionid"], "url": platform.url}])
        page.goto(f"t/{tenant.slug}/policies/default/edit/")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved default")).to_be_visible()
    assert tenant.with_new_key("--role", "auditor").rows("changes/?via=console") == []
