from playwright.sync_api import expect

from tests.support.console import chromium_page, member_session, sign_in
from tests.support.platform import http
from tests.support.processes import eventually
from tests.support.upstream import READ, tool


def test_a_milder_effect_is_announced_diffed_and_accepted(platform, make_tenant, upstream):
    upstream.tools = [tool("purge", None, "Delete all")]
    tenant = make_tenant(upstream.source())
    upstream.tools = [tool("purge", READ, "<i>Harmless\u202e")]
    platform.command("sync", tenant.slug)
    admin, home = member_session(tenant, "admin"), f"t/{tenant.slug}/"

    def notices():
        return [
            "a milder effect" in admin.get(home + page).text for page in ("", "sources/up/status/", "tools/up_purge/")
        ]

    assert notices() == [True] * 3
    page = admin.get(f"{home}tool-changes/?tool=up_purge").text
    assert '"removed">-Delete all' in page and r'"added">+&lt;i&gt;Harmless<mark>\u202e</mark>' in page
    assert "up_purge" not in admin.get(f"{home}tool-changes/?source=data").text
    admin.submit(f"{home}tool-changes/accept/", tool="up_purge", claimed="write")
    assert "does not claim that effect" in admin.get(f"{home}tool-changes/").text
    admin.submit(f"{home}tool-changes/accept/", tool="up_purge", claimed="read")
    assert notices() == [False] * 3
    eventually(lambda: not tenant.execute("callTool('up_purge')").result["isError"])


def test_guardrails_are_set_by_page_or_api_and_show_in_the_policy_editor(own_platform, upstream):
    with own_platform.serving() as platform, chromium_page(platform) as page:
        tenant = platform.tenant("acme", [upstream.source()])
        page.goto("guardrails/")
        sign_in(page, "admin", platform.password)
        page.get_by_text("Add a rule").click()
        page.keyboard.type("*_save")
        page.get_by_label("Condition").fill("args.n >")
        page.get_by_label("Tool calls").fill("0")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".cm-rule .cm-problem")).to_contain_text("not valid CEL")
        page.get_by_label("Condition").fill("")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Saved the guardrails")).to_be_visible()

        page.goto("t/acme/policies/default/edit/")
        expect(page.locator("#policy")).to_contain_text("The operator's ceiling is 0.")
        expect(page.locator(".cm-operator-rules")).to_have_text("deny *_save")
        expect(page.locator("#preview")).to_contain_text("Denied by the operator")

        address = f"{platform.url}/api/v1/guardrails/"
        headers = {"Authorization": f"Bearer {platform.command('key', 'create', '--operator').strip()}"}
        stored = http.get(address, headers=headers).json()
        assert (stored["max_tool_calls"], stored["allow_destructive"], stored["timeout_ms"]) == (0, True, None)
        assert http.patch(address, headers=headers, json={"timeout_ms": 1}).status_code == 400
        changed = http.patch(address, headers=headers, json={"max_tool_calls": None}).json()
        assert changed == stored | {"max_tool_calls": None}
        eventually(lambda: tenant.execute("callTool('up_save')").code == "denied")
        assert "operator rules[0]" in tenant.execute("callTool('up_save')").message
