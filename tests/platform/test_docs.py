"""The manual's examples run as they are written."""

import json
import re
import shlex
from itertools import pairwise

import pytest
import yaml

from codemode_platform.cli import USAGE
from tests.support.approvals import decide, paused, pending
from tests.support.platform import ROOT, Tenant, http
from tests.support.processes import eventually
from tests.support.upstream import LoopbackServer, QuietHandler

README = "../README.md"
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def first_block(page, language):
    return blocks(page, language)[0]


def links(page):
    """Each file that it links to, with the anchor."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.fixture
def demo(platform):
    return Tenant(platform, "demo", "").with_new_key()


def test_the_scripts(demo):
    assert demo.execute(first_block("scripts.md", "js")).value == ["Work light"]
    script = shlex.split(blocks(README, "sh")[1])[1]
    assert demo.execute(script).value == ["SKU-1001", "SKU-1003", "SKU-1005"]


@pytest.mark.anyio
async def test_the_python_client(demo):
    exec(first_block("clients.md", "python"), example := {})
    assert await example["execute"](demo.endpoint, demo.key, "return 6 * 7") == "42"


def test_the_readmes_tenant_file(platform, upstream, slug, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "from-the-environment")
    file = yaml.safe_load(first_block(README, "yaml"))
    assert file["sources"] == yaml.safe_load(first_block("sources.md", "yaml"))
    file["sources"][0]["url"] = upstream.url
    platform.apply(file | {"tenant": slug})
    sent = Tenant(platform, slug, "").with_new_key().execute("callTool('crm_headers')").value
    assert {name.lower(): value for name, value in sent.items()}["authorization"].endswith("[redacted]")


def test_the_openapi_source(platform, upstream, slug, tmp_path, monkeypatch):
    monkeypatch.setenv("PETS_KEY", "from-the-environment")
    paths = {path: {"post": {"operationId": path[1:]}} for path in ("/adopt", "/refund", "/users")}
    schemes = {"api_key": {"type": "apiKey", "in": "header", "name": "api_key"}}
    document = {"openapi": "3.1.0", "paths": paths, "components": {"securitySchemes": schemes}}
    (tmp_path / "petstore.yaml").write_text(yaml.safe_dump(document))
    [source] = yaml.safe_load(first_block("openapi.md", "yaml"))
    file = {"tenant": slug, "sources": [source | {"base_url": upstream.origin}]}
    (tmp_path / "tenant.yaml").write_text(yaml.safe_dump(file))
    platform.command("apply", tmp_path / "tenant.yaml")
    effects = {tool["name"]: tool["effect"] for tool in Tenant(platform, slug, "").tools()}
    assert effects == {"pets_adopt": "write", "pets_refund": "destructive"}


def test_the_requests_to_the_api(make_tenant):
    admin = make_tenant().with_new_key("--role", "admin")
    lines = "".join(blocks("api.md", "sh")).replace("\\\n", "").splitlines()
    # The others need a document or a pending request.
    commands = [shlex.split(line) for line in lines if re.match(r"curl (?!.*(@|<id>))", line)]
    assert len(commands) >= 6
    for words in commands:
        after = dict(pairwise(words))
        [path] = [word.removeprefix("$API") for word in words if word.startswith("$API")]
        url = f"{admin.platform.url}/api/v1/tenants/{admin.slug}{path}"
        body = json.loads(after["--json"]) if "--json" in after else None
        reply = http.request(after.get("-X", "POST" if body else "GET"), url, json=body, headers=admin.headers)
        assert reply.status_code == 200, (words, reply.text)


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


def test_every_command_and_setting_is_in_the_reference():
    reference = (ROOT / "docs/operating.md").read_text()
    for command in re.findall(r"^  (\w+) ", USAGE, re.M):
        assert re.search(rf"`(codemode )?{command}\b", reference), command
    code = "".join((ROOT / "codemode_platform" / name).read_text() for name in ("environment.py", "settings.py"))
    for setting in re.findall(r'"(CODEMODE_[A-Z_]+|DATABASE_URL|REDIS_URL)"', code):
        assert f"`{setting}`" in reference, setting


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page.resolve() not in listed] == []


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target, anchor in links(page):
            assert target.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor
