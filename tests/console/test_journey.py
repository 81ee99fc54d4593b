"""A new installation, run from the browser alone."""

from playwright.sync_api import expect

from tests.support.approvals import paused
from tests.support.console import chromium_page, sign_in
from tests.support.platform import Tenant
from tests.support.processes import eventually

SCRIPT = """\
const { sum } = await callTool("shop_add", { a: 20, b: 22 });
await callTool("shop_save", { sum });"""


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def test_from_the_first_login_to_an_approval(own_platform, upstream):
    with own_platform.serving() as platform, chromium_page(platform, viewport={"width": 1400, "height": 1000}) as page:
        page.goto(platform.url)
        sign_in(page, "admin", platform.password)
        follow(page, "Tenants")
        follow(page, "New tenant")
        page.get_by_label("Name").fill("acme")
        press(page, "Create tenant")

        follow(page, "Add a source")
        page.fill("[name=name]", "shop")
        page.fill("[name=url]", upstream.url)
        press(page, "Test connection")
        expect(page.locator("form.cm-form")).to_contain_text("9 tools")
        press(page, "Add source")
        page.wait_for_url("**/sources/shop/status/")

        follow(page, "Policies")
        follow(page, "default")
        press(page, "Add a rule")
        page.keyboard.type("shop_sa")
        page.get_by_role("option", name="shop_save").click()
        expect(page.locator("#preview")).to_contain_text("6 of 9")
        press(page, "Save")
        expect(page.get_by_text("Saved default")).to_be_visible()

        follow(page, "Keys")
        follow(page, "New key")
        page.get_by_label("Name").fill("assistant")
        press(page, "Create key")
        client = Tenant(platform, "acme", page.inner_text("#secret"))
        eventually(lambda: "shop_add" in client.call("search", query="add").text)

        follow(page, "History")
        assert client.execute(SCRIPT).code == "denied"
        page.locator("tr", has_text="assistant").get_by_role("link").first.click()  # it came with no reload
        expect(page.locator(".cm-waterfall summary")).to_contain_text(["shop_add", "shop_save"])
        page.click("#call-2 summary")
        expect(page.locator("#call-2")).to_contain_text('"sum": 42')
        expect(page.locator("#call-2")).to_contain_text("rules[0]: deny shop_save")

        follow(page, "Open in playground")
        page.click("#run")
        expect(page.locator("#call-1")).to_have_attribute("data-status", "ok")
        expect(page.locator("#call-2")).to_have_attribute("data-status", "denied")

        follow(page, "Policies")
        follow(page, "default")
        page.get_by_label("Action").select_option("approve")
        page.get_by_label("Condition").fill("args.sum > 40")
        expect(page.locator("#preview")).to_contain_text("Depends on arguments")
        press(page, "Rehearse")
        expect(page.locator("#rehearsal")).to_contain_text("2 would be decided differently")
        expect(page.locator("#rehearsal li").first).to_contain_text("deny → approve")
        press(page, "Save")
        eventually(lambda: "shop_save" in client.call("search", query="save").text)

        execution = paused(client.execute(SCRIPT))
        page.reload()
        follow(page, "Approvals 1")
        page.locator("tr", has_text="shop_save").get_by_role("link").click()
        expect(page.locator("#arguments")).to_contain_text('"sum": 42')
        page.get_by_label("Comment").fill("Checked the sum")
        press(page, "Approve")
        expect(page.locator("#decision")).to_contain_text("Approved by admin")
        assert not client.call("execute", resume=execution).result["isError"]
    assert [name for name, _ in upstream.calls] == ["add", "add", "add", "save"]
