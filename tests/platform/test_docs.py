"""The manual's examples run as they are written."""

import json
import re

import yaml

from tests.support.approvals import decide, paused, pending
from tests.support.platform import ROOT, Tenant
from tests.support.processes import eventually
from tests.support.upstream import LoopbackServer, QuietHandler


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def first_block(page, language):
    return blocks(page, language)[0]


def test_the_script(platform):
    demo = Tenant(platform, "demo", "").with_new_key()
    assert demo.execute(first_block("scripts.md", "js")).value == ["Work light"]


def test_the_tenant_file(platform, tmp_path):
    (tmp_path / "acme.yaml").write_text(first_block("tenants.md", "yaml"))
    assert "+ policy helpdesk" in platform.command("apply", tmp_path / "acme.yaml")


def test_the_refund_guide(platform):
    tenant_file, script = ROOT / "examples/refunds.yaml", ROOT / "examples/refunds.js"
    assert first_block("approvals.md", "yaml") in tenant_file.read_text()
    assert first_block("approvals.md", "js") in script.read_text()
    shown_pause, shown_result, _ = map(json.loads, blocks("approvals.md", "json"))

    platform.command("apply", tenant_file)
    pause = json.loads(platform.shell("run", "shop", script).stderr)
    assert (pause["error"]["code"], pause["calls"]) == (shown_pause["error"]["code"], shown_pause["calls"])
    admin = Tenant(platform, "shop", "").with_new_key("--role", "admin")
    [request] = pending(admin)
    decide(admin, request, "approve")
    assert json.loads(platform.shell("run", "shop", "--resume", pause["execution"]).stdout) == shown_result
    assert [call["arguments"]["amount"] for call in admin.rows("calls/?tool=orders_refund")] == [250, 40]


class Receiver(QuietHandler):
    def do_POST(self):
        self.server.posts.append((self.headers, self.body()))
        self.reply(204)


def test_the_webhook_and_its_check(platform, make_tenant):
    exec(first_block("approvals.md", "python"), example := {})
    tenant, secret = make_tenant(rules=[{"tools": "*", "action": "approve"}]), "sixteen letters or more"
    with LoopbackServer(Receiver) as receiver:
        receiver.posts = []
        platform.apply(tenant.file | {"approvals": {"webhook": {"url": receiver.origin, "secret": secret}}})
        paused(tenant.execute("callTool('data_aggregate_sum', {values: [1]})"))
        [(headers, body)] = eventually(lambda: receiver.posts)
    assert example["is_genuine"](secret, headers, body) and not example["is_genuine"](secret, headers, body + b" ")
    assert json.loads(body)["data"].keys() == json.loads(blocks("approvals.md", "json")[-1])["data"].keys()


def test_the_rules_are_valid(platform):
    policies = {str(number): yaml.safe_load(block) for number, block in enumerate(blocks("rules.md", "yaml"))}
    assert "+ policy 1" in platform.apply({"tenant": "documented", "policies": policies}, "--dry-run")


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor
