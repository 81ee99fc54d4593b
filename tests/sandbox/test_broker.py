import json

import pytest

from tests.support.processes import eventually, in_background

CODE_OF = "const code = (name, args) => callTool(name, args).then(() => 'ran', (e) => e.code);"


def test_every_call_gets_a_row_and_refused_ones_go_nowhere(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), rules=[{"tools": "up_save", "action": "deny"}])
    calls = "['up_echo', {}], ['up_nope'], ['up_add', {a: 'x'}], ['up_echo', {n: NaN}], ['up_echo', []], ['up_save'], ['up_wipe'], ['up_bare']"  # noqa: E501
    codes = tenant.execute(f"{CODE_OF} return Promise.all([{calls}].map((call) => code(...call)))").value
    assert codes == ["ran", "unknown_tool", *["invalid_arguments"] * 3, *["denied"] * 3]
    assert [status for _, status in tenant.call_statuses()] == ["ok", *["invalid"] * 4, *["denied"] * 3]
    assert [call["rule"] for call in tenant.rows("calls/?status=denied")][1:] == [
        "allow_destructive",
        "rules[0]: deny up_save",
    ]
    assert upstream.calls == [("echo", {})]


def test_the_first_matching_rule_wins_and_allow_does_not_unlock_destruction(make_tenant, upstream):
    rules = [{"tools": ["up_echo", "up_wipe"], "action": "allow"}, {"tools": "up_*", "action": "deny"}]
    tenant = make_tenant(upstream.source(), rules=rules)
    script = f"{CODE_OF} return [code('up_echo'), code('up_save'), code('up_wipe')]"
    assert tenant.execute(script).value == ["ran", "denied", "denied"]
    tenant.change_policy(allow_destructive=True)
    assert tenant.execute(script).value == ["ran", "denied", "ran"]


def test_errors_name_the_near_tool_the_field_and_the_signature(make_tenant):
    tenant = make_tenant()
    assert "data_aggregate_sum" in tenant.execute("await callTool('data.aggregateSum', {})").message
    assert "data_aggregate_sum" in tenant.execute("await callTool('aggregate_sum', {})").message
    message = tenant.execute("await callTool('data_filter_records', {values: [1, 'two']})").message
    assert "values[1]" in message and '"min" is a required' in message and "min: number" in message


def test_parallel_calls_overlap_up_to_the_cap_and_then_queue(make_tenant, upstream):
    script = "return Promise.all(Array.from({length: 40}, (_, n) => callTool('up_wait', {n}).then((r) => r.n)))"
    tenant = make_tenant(upstream.source())
    reply = in_background(tenant.execute, script)
    eventually(lambda: len(tenant.rows("calls/?status=started")) == 40 and len(upstream.calls) >= 32)
    assert len(upstream.calls) == 32
    upstream.gate.set()
    assert reply.result().value == list(range(40))


@pytest.mark.parametrize("change", ["policy", "key"])
def test_access_is_checked_again_at_every_call(platform, make_tenant, upstream, change):
    tenant = make_tenant(upstream.source())
    reply = in_background(tenant.execute, "await callTool('up_wait'); await callTool('up_save')")
    eventually(lambda: upstream.calls)
    if change == "key":
        platform.command("key", "revoke", tenant.slug, tenant.key)
    tenant.change_policy(
        **({"timeout_ms": 14_000} if change == "key" else {"rules": [{"tools": "*", "action": "deny"}]})
    )
    upstream.gate.set()
    assert reply.result().code in ("denied", "cancelled" if change == "key" else "denied")
    assert upstream.calls == [("wait", {})]


def test_a_write_has_its_row_before_it_is_sent(make_tenant, upstream):
    tenant, seen = make_tenant(upstream.source()), []
    upstream.hook = lambda message: message["method"] == "tools/call" and seen.append(tenant.call_statuses())
    tenant.execute("await callTool('up_save', {})")
    assert seen == [[("up_save", "started")]]


def test_a_timeout_lists_the_writes_and_lets_the_one_in_flight_finish(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), timeout_ms=1000)
    reply = tenant.execute(
        "await callTool('up_save', {n: 1}); await Promise.all([callTool('up_slow_save'), callTool('up_wait')])"
    )
    assert reply.code == "timeout"
    assert reply.failure["calls"] == [
        {"seq": 1, "tool": "up_save", "status": "ok", "arguments": {"n": 1}},
        {"seq": 2, "tool": "up_slow_save", "status": "unknown", "arguments": {}},
    ]
    upstream.gate.set()
    eventually(lambda: tenant.call_statuses() == [("up_save", "ok"), ("up_slow_save", "ok"), ("up_wait", "error")])


def test_the_call_limit_cannot_be_caught(make_tenant, upstream):
    tenant = make_tenant(upstream.source(), max_tool_calls=2)
    assert tenant.execute("for (;;) await callTool('up_echo').catch(() => {})").code == "call_limit"
    assert [status for _, status in tenant.call_statuses()] == ["ok", "ok", "denied"]


def test_executions_are_limited_for_each_caller(make_tenant):
    tenant = make_tenant(executions_per_minute=2)
    assert [tenant.execute("1").result["isError"] for _ in range(2)] == [False, False]
    assert tenant.execute("1").code == "rate_limited"
    assert tenant.with_new_key().execute("1").value == 1


def test_a_result_nested_too_deeply_is_refused(make_tenant, upstream):
    tenant = make_tenant(upstream.source())

    def nested(depth):
        text = json.dumps("[" * depth + json.dumps('[[["') + "]" * depth)
        return tenant.execute(f"await callTool('up_raw', {{result: {{content: [{{type: 'text', text: {text}}}]}}}}); 1")

    assert nested(200).value == 1
    assert nested(201).code == "too_large"
