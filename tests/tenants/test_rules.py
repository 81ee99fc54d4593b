"""Conditions, the operator's guardrails, rehearsal, and tools that change."""

import json
import re

import pytest
from django.core.management import CommandError

from tests.support.platform import http
from tests.support.processes import eventually
from tests.support.upstream import READ, WRITE, tool


def outcomes(tenant, name, *arguments):
    calls = f"{json.dumps(arguments)}.map((args) => callTool('{name}', args).then(() => 'ran', (e) => e.message))"
    return tenant.execute(f"Promise.all({calls})").value


def deny(when, tools="up_*"):
    return {"tools": tools, "when": when, "action": "deny"}


def test_a_condition_decides_and_one_that_cannot_be_evaluated_denies(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), rules=[deny("args.amount > 100")])
    amounts = [{"amount": 100}, {"amount": 1, "file": "x" * 30_000}, {"amount": 100.5}, {"amount": "5"}, {}]
    small, with_file, large, text, missing = outcomes(tenant, "up_save", *amounts)
    assert (small, with_file) == ("ran", "ran") and len(upstream.calls) == 2
    assert "rules[0]: deny up_* when args.amount > 100" in large
    assert "cannot be evaluated" in text and "amount is missing" in missing
    assert tenant.rows("calls/?status=denied")[0]["rule"] == "rules[0]: deny up_* when args.amount > 100"
    assert tenant.execute("callTool('up_save', {amount: 1, file: 'x'.repeat(1e6)}).then(() => 1)").value == 1


@pytest.mark.parametrize(
    ("when", "passes", "fails"),
    [
        (
            "args.items.exists(item, item.price > 9)",
            {"items": [{"price": 1}]},
            {"items": [{"price": 1}, {"price": 10}]},
        ),
        ("!['@a.test', '@b.test'].exists(d, args.to.endsWith(d))", {"to": "x@b.test"}, {"to": "x@c.test"}),
        ("has(args.force) && args.force // why not", {}, {"force": True}),
        ("'a-b' in args && args['a-b'].matches('(?i)^drop')", {"a-b": "select"}, {"a-b": "DROP"}),
        ("caller.role == 'agent' && effect == 'write' && tool == 'up_save' && size(args) > 0", {}, {"a": 1}),
        ("timestamp(args.at).getFullYear() < 2020", {"at": "2021-01-01T00:00:00Z"}, {"at": "2019-01-01T00:00:00Z"}),
    ],
)
def test_conditions_that_people_write(make_tenant, upstream, when, passes, fails):
    ran, refusal = outcomes(make_tenant(upstream.source(), rules=[deny(when)]), "up_save", passes, fails)
    assert ran == "ran" and "the policy denies it" in refusal


@pytest.mark.parametrize(
    ("when", "problem"),
    [
        ("args.a >", "not valid CEL"),
        ("", "not valid CEL"),
        ("amount > 1", "no variable amount"),
        ("caller.email == ''", "caller has these fields"),
        ("args.a.lower() == ''", "no function lower"),
        ("1 + 1", "true or false"),
        ("args.a.all(x, x.b.all(y, y > 0))", "loop inside a loop"),
        ("args.a.all(x, x in args.b)", "more than linear"),
        ("args.a[0].all(x, x in args.b)", "more than linear"),
        ("args.a.map(x, x).size() > 1", "more than linear"),
        ("args.a.matches(args.b)", "Write the pattern out"),
        ("args.a.matches('(')", "not a valid pattern"),
        (r"args.a.matches(r'(\w{99}){99}')", "too slow"),
        (r"args.a.matches('(?x)(.{90#\n}){90#\n}')", "without"),
        (r"args.a.matches(r'(?si)[ -\U0010FFFF][ -\U0010FFFF]')", "too slow"),
        ("duration(args.ttl) > duration('1h')", "Write the duration out"),
        ("(" * 99 + "true" + ")" * 99, "nest"),
    ],
)
def test_a_bad_or_costly_condition_is_refused_when_saved(platform, when, problem):
    with pytest.raises(CommandError, match=rf"rules\[0\].when: .*{problem}"):
        platform.apply({"tenant": "never", "policies": {"default": {"rules": [deny(when)]}}})


def test_oversized_input_is_denied(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), rules=[deny("args.names.exists(name, name.matches('^x'))")])
    assert "too large to judge" in tenant.execute("callTool('up_save', {names: Array(30000).fill('a')})").message


@pytest.mark.parametrize(
    ("when", "value"),
    [("args.a == 1", "Array(40000).fill([])"), (f"args.a.exists(x, x == '{'a' * 900}')", "Array(2000).fill(0)")],
    ids=["many values", "long loop body"],
)
def test_few_bytes_can_be_too_costly(make_tenant, upstream, when, value):
    tenant = make_tenant(upstream.source(), rules=[deny(when)])
    assert "too large to judge" in tenant.execute(f"callTool('up_save', {{a: {value}}})").message


def test_a_field_in_another_letter_case_does_not_slip_past(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), rules=[deny("has(args.force) || args.items.exists(i, i['price'] > 9)")])
    plain = {"items": [{"price": 1, "Note": ""}]}
    calls = [plain, plain | {"Force": True}, plain | {"item\u017f": []}, {"items": [{"price": 1, "PRICE": 10}]}]
    ran, *refusals = outcomes(tenant, "up_save", *calls)
    assert ran == "ran" and all("another letter case" in refusal for refusal in refusals)


def test_a_stored_condition_that_is_no_longer_valid_denies(make_tenant, upstream):
    from tenants.models import Policy, Tenant

    tenant = make_tenant(upstream.source())
    Policy._base_manager.filter(tenant__slug=tenant.slug).update(rules=[deny("args.a.map(x, x) == []", "up_save")])
    Tenant.announce_change(Tenant.objects.get(slug=tenant.slug).pk, catalog=False)
    eventually(lambda: "cannot be evaluated" in outcomes(tenant, "up_save", {})[0])
    assert outcomes(tenant, "up_echo", {}) == ["ran"]


def test_search_omits_only_tools_that_can_never_run(make_tenant, upstream):
    rules = [
        deny("effect == 'write'"),
        {"tools": "up_wipe", "when": "args.id > 1", "action": "approve"},
        deny("args.a"),
    ]
    tenant = make_tenant(upstream.source(), rules=rules)
    found = set(re.findall(r"^up_(\w+)", tenant.call("search", query="up", limit=50).text, re.M))
    assert found == {"add", "echo", "raw", "headers", "wait", "wipe"}
    assert "destructive" in outcomes(tenant, "up_wipe", {"id": 1, "a": False})[0]


def test_no_tenant_loosens_the_guardrails(own_platform, upstream, tmp_path):
    rules = [deny("args.a > 9", "*_add"), {"tools": "*_save", "action": "approve"}, {"tools": "*", "action": "allow"}]
    (file := tmp_path / "guardrails.json").write_text(
        json.dumps({"max_tool_calls": 2, "allow_destructive": False, "rules": rules})
    )
    with own_platform.serving() as platform:
        own = [{"tools": "up_echo", "action": "deny"}, {"tools": "*", "action": "allow"}]
        tenant = platform.tenant("acme", [upstream.source()], rules=own, allow_destructive=True)
        assert "max_tool_calls: 2" in platform.command("guardrails", file)
        small, large = outcomes(tenant, "up_add", {"a": 1, "b": 1}, {"a": 10, "b": 1})
        assert small == "ran" and "operator rules[0]" in large
        codes = [tenant.execute(f"callTool('up_{name}')").code for name in ("save", "echo", "wipe")]
        assert codes == ["approval_required", "denied", "denied"]
        assert tenant.execute("for (;;) await callTool('up_headers')").code == "call_limit"
        assert "guardrails make max_tool_calls 2" in platform.apply(tenant.file)
        admin, api = tenant.with_new_key("--role", "admin"), f"{platform.url}/api/v1/tenants/acme"
        milder = {"tools/up_wipe": {"effect_override": "read"}, "sources/up": {"effects": {"wipe": "read"}}}
        for path, change in milder.items():
            assert http.patch(f"{api}/{path}/", json=change, headers=admin.headers).status_code == 403


def test_a_dry_run_rehearses_the_policy(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    amounts = [{"amount": 50}, {"amount": 500}, {"amount": 1, "token": "abcdefgh"}, {"amount": 1, "a": "x" * 20_000}]
    outcomes(tenant, "up_save", *amounts)
    rules = [{"tools": "up_save", "when": "args.amount > 100", "action": "approve"}, deny("args.c > 1", "up_add")]
    report = platform.apply(tenant.file | {"policies": {"default": {"rules": rules}}}, "--dry-run")
    assert "on 4 recent calls: 1 decided differently, 2 undecidable" in report
    assert 'allow -> approve: up_save {"amount": 500}' in report
    assert "reads args.c, which none of its tools declares" in report
    assert outcomes(tenant, "up_save", {"amount": 500}) == ["ran"]


@pytest.mark.parametrize("vanishes_first", [False, True])
def test_a_source_cannot_make_its_tool_milder(platform, make_tenant, upstream, vanishes_first):
    upstream.tools = [tool("purge"), tool("look", READ)]
    tenant = make_tenant(upstream.source())
    if vanishes_first:
        del upstream.tools[0]
        platform.command("sync", tenant.slug)
    upstream.tools = [tool("purge", READ), tool("look", WRITE)]
    assert "milder effect for up_purge" in platform.command("sync", tenant.slug)
    eventually(lambda: "destructive" in outcomes(tenant, "up_purge", {})[0])
    assert tenant.get("tools/up_look/").json()["effect"] == "write"


def test_a_dropped_hint_stays_when_unannotated_is_loosened(platform, make_tenant, upstream):
    upstream.tools = [tool("purge", {"destructiveHint": True})]
    tenant = make_tenant(upstream.source())
    upstream.tools = [tool("purge")]
    platform.command("sync", tenant.slug)
    platform.apply(tenant.file | {"sources": [upstream.source(unannotated="read")]})
    assert [row["effect"] for row in tenant.tools()] == ["destructive"]


def test_a_flood_of_edits_does_not_shed_the_effect_of_a_removed_tool(platform, make_tenant, upstream, monkeypatch):
    monkeypatch.setattr("tenants.tool_changes.MAX_KEPT", 1)
    upstream.tools = [tool("purge"), tool("look", READ)]
    tenant = make_tenant(upstream.source())
    for description in ("one", "two"):
        upstream.tools = [tool("look", READ, description)]
        platform.command("sync", tenant.slug)
    upstream.tools.append(tool("purge", READ))
    assert "milder effect for up_purge" in platform.command("sync", tenant.slug)


def test_a_changed_operation_keeps_its_effect_and_shows_its_request_and_new_types(platform, slug, tmp_path):
    from tenants.models import ToolChange

    def apply(method, server, kind):
        schema = {"$ref": f"#/components/schemas/{kind}"}
        responses = {"200": {"content": {"application/json": {"schema": schema}}}}
        document = {
            "openapi": "3.1.0",
            "servers": [{"url": f"http://127.0.0.1:{platform.port}/{server}"}],
            "paths": {"/pets": {method: {"operationId": "purge", "responses": responses}}},
            "components": {"schemas": {kind: {"description": f"All about {kind}", "properties": {"next": schema}}}},
        }
        (spec := tmp_path / "pets.json").write_text(json.dumps(document))
        return platform.apply({"tenant": slug, "sources": [{"name": "pets", "kind": "openapi", "spec": str(spec)}]})

    apply("delete", "staging", "Old")
    assert "milder effect for pets_purge" in apply("get", "live", "New")
    diffs = dict(ToolChange._base_manager.filter(tenant__slug=slug).values_list("name", "diff"))
    assert re.search(r'^\+ +"server": .*/live"', diffs["pets_purge"], re.M) and "All about New" in diffs["type New"]
