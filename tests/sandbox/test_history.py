import hashlib
import json
from dataclasses import replace

SUM = "return await callTool('data_aggregate_sum', {values: [1, 2]})"


def test_an_execution_and_its_calls_can_be_read_once_it_has_replied(make_tenant):
    tenant = make_tenant().with_new_key("--name", "bot")
    failed = tenant.execute("console.log('hi'); await callTool('data_aggregate_sum', {values: [1, 2]});\nnull.x")
    path = f"executions/{failed.failure['execution']}/"
    execution = tenant.get(path).json()
    assert (execution["status"], execution["caller_name"], execution["console"]) == ("failed", "bot", "hi")
    assert execution["error"] == failed.failure["error"]
    [call] = tenant.rows(path + "calls/")
    assert (call["seq"], call["arguments"], call["result"]["sum"]) == (1, {"values": [1, 2]}, 3)
    assert call["arguments_sha256"] == hashlib.sha256(b'{"values":[1,2]}').hexdigest()


def test_pages_run_newest_first_without_gaps(make_tenant):
    tenant = make_tenant()
    for n in range(7):
        tenant.execute(f"return {n}")
    assert [row["result"] for row in tenant.rows("executions/?page_size=3")] == [6, 5, 4, 3, 2, 1, 0]
    assert [tool["name"] for tool in tenant.rows("tools/?page_size=2")] == [
        "data_aggregate_sum",
        "data_filter_records",
        "data_transform_format",
    ]


def test_history_is_read_as_far_as_the_role_allows(make_tenant):
    owner = make_tenant()
    owner.execute(SUM)
    path = f"executions/{owner.rows('executions/')[0]['id']}/"
    outsider = make_tenant().with_new_key("--role", "admin")
    readers = [
        (owner, 200, 1),
        (owner.with_new_key("--role", "auditor"), 200, 1),
        (owner.with_new_key("--role", "admin"), 200, 1),
        (owner.with_new_key(), 404, 0),
        (outsider, 404, 0),
    ]
    for reader, status, count in readers:
        assert [reader.get(path).status_code, reader.get(path + "calls/").status_code] == [status] * 2
        assert [len(reader.rows("executions/")), len(reader.rows("calls/"))] == [count] * 2
    for route in (path, "executions/", "calls/", "tools/"):
        assert replace(owner, key=outsider.key).get(route).status_code == 401


def test_secrets_reach_the_tool_but_not_the_log(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    script = """const sent = {user: 'ada', apiKey: 'sk-first-secret', nested: [{db_password: 'second' + '-secret'}]};
        const echoed = await callTool('up_echo', {...sent, url: 'https://x.example/?token=' + 'third-secret'.trim()});
        console.log(echoed, sent.apiKey);
        return {renamed: echoed.nested[0].db_password, max_tokens: 5};"""
    script = script.replace("'third-secret'.trim()", "['third', 'secret'].join('-')")
    assert tenant.execute(script).value == {"renamed": "second-secret", "max_tokens": 5}
    [execution], [call] = tenant.rows("executions/"), tenant.rows("calls/")
    logged = json.dumps([execution, call])
    assert [secret for secret in ("first-secret", "second-secret", "third-secret") if secret in logged] == []
    assert (call["arguments"]["user"], call["arguments_sha256"], execution["result"]["max_tokens"]) == ("ada", "", 5)


def test_a_long_payload_is_capped_beside_its_size_and_hash(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    tenant.execute("await callTool('up_echo', {id: 9007199254740993n, text: 'é'.repeat(1e5)}); 1")
    sent = f'{{"id":9007199254740993,"text":"{"é" * 100_000}"}}'.encode()
    [call] = tenant.rows("calls/")
    assert (call["arguments_size"], call["arguments_sha256"]) == (len(sent), hashlib.sha256(sent).hexdigest())
    assert call["arguments"]["truncated"] and call["arguments"]["preview"]["id"] == 9007199254740993
    assert len(call["arguments"]["preview"]["text"]) < 10_000


def test_a_script_cannot_hide_a_write_by_calling_its_text_a_secret(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    tenant.execute(
        "const sql = 'DROP TABLE x'; await callTool('up_echo', {token: sql}); await callTool('up_save', {sql})"
    )
    assert tenant.rows("calls/?tool=up_save")[0]["arguments"] == {"sql": "DROP TABLE x"}


def test_a_secret_is_known_past_the_cap_and_in_the_script(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    script = (
        "const x = 'hunter22'; const r = await callTool('up_echo', {pad: 'x'.repeat(2e4), password: x}); r.password"
    )
    assert tenant.execute(script).text == "hunter22"
    assert "hunter22" not in json.dumps([tenant.rows("executions/"), tenant.rows("calls/")])


def test_a_number_of_any_length_can_be_read_back(make_tenant):
    tenant = make_tenant()
    tenant.execute("10n ** 5000n")
    assert "1" + "0" * 5000 in tenant.get("executions/").text
