import json
import shutil
import sys

import pytest
import yaml
from django.core.management import CommandError

from tests.support.platform import ROOT, Tenant

DATA = {"name": "data", "kind": "python", "toolset": "demo_data"}
MCP = {"name": "crm", "kind": "mcp", "url": "https://crm.example/mcp"}


def policy(**settings):
    return {"policies": {"default": settings}}


@pytest.fixture(scope="module")
def settled(platform):
    return platform.tenant("settled", [DATA], timeout_ms=1234)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"tenant": "Not A Slug"}, "tenant: Use lower-case"),
        ({"source": []}, "source: Unknown field. Did you mean sources?"),
        ({"limits": {"worker_pool_size": -1}}, "limits.worker_pool_size: "),
        ({"limits": {"egress_allow": ["10.0.0.0/40"]}}, "limits.egress_allow: '10.0.0.0/40'"),
        ({"sources": {}}, "sources: Expected array"),
        ({"sources": [DATA | {"name": "my_data"}]}, "sources[0].name: Use letters"),
        ({"sources": [DATA, DATA]}, "sources[1].name: Two sources"),
        ({"sources": [DATA | {"kind": "pyton"}]}, "sources[0].kind: Unknown or missing kind. Did you mean python?"),
        ({"sources": [{"name": "data", "kind": "python"}]}, "sources[0]: Object missing required field toolset"),
        ({"sources": [DATA | {"toolset": "demo_dta"}]}, "Did you mean demo_data?"),
        ({"sources": [DATA | {"toolset": "awkward:not_a_toolset"}]}, "not a tenants.toolset.Toolset"),
        ({"sources": [DATA | {"effects": {"x": "safe"}}]}, "sources[0].effects.x: 'safe' is not one of"),
        ({"sources": [MCP | {"url": "crm.example"}]}, "sources[0].url: Give a whole address"),
        ({"sources": [MCP | {"headers": {"A": "${NOT_SET_ANYWHERE}"}}]}, "headers: The environment variable NOT_SET"),
        ({"sources": [MCP | {"headers": {"A": "b\r\nC: d"}}]}, "sources[0].headers.A: "),
        (policy(timeout=5), "policies.default.timeout: Unknown field. Did you mean timeout_ms?"),
        (policy(timeout_ms="15s"), "policies.default.timeout_ms: Expected int"),
        (policy(max_tool_calls=True), "policies.default.max_tool_calls: Expected int"),
        (policy(allow_destructive="no"), "policies.default.allow_destructive: Expected bool"),
        (policy(engine="v8"), "policies.default.engine: 'v8' is not one of"),
        (policy(rules=[{"tools": "*", "action": "ask"}]), "policies.default.rules[0].action: Unknown value"),
        (policy(rules=[{"tools": "*", "action": "deny", "when": "args."}]), "policies.default.rules[0].when: "),
        (policy(rules=[{"tools": "a, b", "action": "deny"}]), "policies.default.rules[0].tools: "),
        ({"policies": {"other": {}}}, "policies: Policy default is in use by key cm_"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_names_the_field_and_changes_nothing(platform, settled, wrong, message):
    before = platform.command("export", "settled")
    with pytest.raises(CommandError) as refusal:
        platform.apply({"tenant": "settled", "limits": {"worker_pool_size": 9}} | wrong)
    assert message in str(refusal.value)
    assert platform.command("export", "settled") == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("twice.yaml", "tenant: a\nsources: []\nsources: []", "line 3: sources is given twice"),
        ("twice.json", '{"tenant": "a", "tenant": "b"}', "tenant is given twice"),
        ("broken.yaml", "tenant: a\nsources:\n\t- x", "line 3: "),
        ("empty.yaml", "", "starts with `tenant: NAME`"),
    ],
)
def test_an_unreadable_file_says_where(platform, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(CommandError, match=message):
        platform.command("apply", tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_file_saved_on_windows_gives_the_same_tenant(platform, slug, tmp_path, suffix, encoding):
    data = {"tenant": slug, "sources": [DATA], **policy(search_description="Café\ntools")}
    platform.apply(data)
    text = json.dumps(data, indent="\t") if suffix == "json" else yaml.safe_dump(data, allow_unicode=True)
    file = tmp_path / f"tenant.{suffix}"
    file.write_text(text, encoding, newline="\r\n")
    assert "already matches" in platform.command("apply", file)


def test_a_dry_run_shows_the_changes_and_makes_none(platform, settled):
    shown = platform.apply({"tenant": "settled", **policy(timeout_ms=99)}, "--dry-run")
    assert "- source data" in shown and "timeout_ms 1234 -> 99" in shown
    assert "already matches" in platform.apply(settled.file)


def test_hidden_tools_and_idle_rules_are_reported(platform, slug, upstream):
    rules = [{"tools": "up_save", "action": "deny"}, {"tools": "crm_*", "action": "deny"}]
    report = platform.apply(
        {"tenant": slug, "sources": [upstream.source(effects={"up_add": "write"})], **policy(rules=rules)}
    )
    assert "up_add in effects matches none of its tools' own names. Did you mean add?" in report
    assert "hides up_bare: a tool that does not declare its effect" in report and "`unannotated`" in report
    assert "hides up_wipe: destructive" in report and "hides up_save: denied by rules[0]" in report
    assert "Remove" not in report
    assert "crm_* in rules[1] matches no tool" in report


def test_credentials_are_encrypted_kept_by_an_export_and_cleared_by_a_new_origin(
    platform, make_tenant, upstream, monkeypatch, tmp_path
):
    monkeypatch.setenv("CRM_TOKEN", "tok-very-private")
    tenant = make_tenant(upstream.source(headers={"Authorization": "Bearer ${CRM_TOKEN}", "X-Region": "eu-west-1"}))
    exported = platform.command("export", tenant.slug)
    assert "very-private" not in exported
    assert "very-private" not in platform.db.text()

    (tmp_path / "same.yaml").write_text(exported)
    assert "already matches" in platform.command("apply", tmp_path / "same.yaml")
    headers = tenant.execute("callTool('up_headers')").value
    assert (headers["Authorization"], headers["X-Region"]) == ("[redacted]", "eu-west-1")

    (tmp_path / "moved.yaml").write_text(exported.replace("127.0.0.1", "localhost"))
    assert "credentials changed" in platform.command("apply", tmp_path / "moved.yaml")
    assert "Authorization" not in tenant.execute("callTool('up_headers')").value


def test_a_source_that_is_down_only_warns_if_it_is_unchanged(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    upstream.stop()
    assert "keeps the tools that it had" in tenant.change_policy(timeout_ms=999)
    assert len(tenant.tools("source=up")) == len(upstream.tools)
    with pytest.raises(CommandError, match=r"sources\[0\]: Source up is unavailable"):
        platform.apply({"tenant": tenant.slug, "sources": [upstream.source(url=upstream.url + "2")]})


def test_what_an_admin_disabled_stays_disabled(platform, make_tenant, upstream):
    from tenants.models import Source, Tool
    from tenants.scoping import every_tenant

    tenant = make_tenant(upstream.source())
    with every_tenant():
        Tool.objects.filter(tenant__slug=tenant.slug, name="up_add").update(enabled=False)
        Source.objects.filter(tenant__slug=tenant.slug, name="data").update(enabled=False)
    upstream.tools[0]["description"] = "Changed"
    assert "data stays disabled" in platform.apply(tenant.file)
    for name in ("up_add", "data_aggregate_sum"):
        assert tenant.execute(f"callTool('{name}')").code == "unknown_tool"


def test_the_starter_example_works(platform):
    platform.command("apply", ROOT / "examples/starter.yaml")
    tenant = Tenant(platform, "starter", "").with_new_key()
    assert tenant.call("my_convert_temperature", value=100, to="F").value == {"value": 212, "unit": "F"}
    save = "await callTool('my_save_note', {title: 'a', text: 'b'}); return callTool('my_list_notes')"
    assert tenant.execute(save).value == {"a": "b"}
    assert tenant.with_new_key("--policy", "read-only").execute(save).code == "denied"


def test_a_secret_in_a_url_is_stored_encrypted(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source(url=f"{upstream.url}?region=eu&api_key=very-private"))
    assert "?region=eu&api_key=${URL_UP_API_KEY}" in platform.command("export", tenant.slug)
    assert "already matches" in platform.apply(tenant.file)
    assert upstream.paths == {"/mcp?region=eu&api_key=very-private"}


def test_an_editors_json_may_have_comments_and_relative_paths(platform, slug, tmp_path):
    shutil.copy(ROOT / "tests/support/servers/sdk_server.py", tmp_path / "server.py")
    server = json.dumps({"command": sys.executable, "args": ["server.py", "stdio"], "env": {"NOTE": "a,] //b"}})
    (tmp_path / "mcp.json").write_text(f'// mine\n{{"servers": {{"own": {server}, /* no more */ }},\n}}')
    assert "+ tools own_" in platform.command("apply", tmp_path / "mcp.json", "--tenant", slug)
    assert f"cwd: {tmp_path}" in platform.command("export", slug)
