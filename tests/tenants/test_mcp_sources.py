import json

import pytest

from tests.support.platform import Tenant
from tests.support.processes import eventually
from tests.support.upstream import Handler, HttpReply, Upstream, tool


def text(value):
    return {"type": "text", "text": value}


def refuse_calls(upstream, *reply):
    """Returns the list of refused messages, which grows."""
    refusals = []

    def hook(message):
        if message["method"] == "tools/call":
            refusals.append(message)
            raise HttpReply(*reply)

    upstream.hook = hook
    return refusals


@pytest.mark.parametrize("in_events", [False, True])
def test_results_resolve_to_their_most_useful_form(make_tenant, upstream, in_events):
    upstream.answers_in_events = in_events
    image = {"type": "resource_link", "uri": "x:y"}
    cases = [
        ({"content": [text("ignored")], "structuredContent": {"a": 1}}, {"a": 1}),
        ({"content": [text(' {"a": 1}\n')]}, {"a": 1}),
        ({"content": [text("42")]}, "42"),
        ({"content": [text("[oops")]}, "[oops"),
        ({"content": [text("[1]"), text("b"), image]}, [[1], "b", image]),
        ({"content": []}, None),
    ]
    script = f"return {json.dumps([result for result, _ in cases])}.map((result) => callTool('up_raw', {{result}}))"
    assert make_tenant(upstream.source()).execute(script).value == [value for _, value in cases]


def test_half_an_emoji_does_not_lose_the_result(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    body = rb'{"id": 1, "result": {"content": [{"type": "text", "text": "\ud83d\ude00 \\ud83d cut \ud83d"}]}}'
    refuse_calls(upstream, 200, {"Content-Type": "application/json"}, body)
    assert tenant.execute("callTool('up_echo')").text == "😀 \\ud83d cut \ufffd"


def test_a_tools_own_error_is_passed_on_without_the_credentials(make_tenant, upstream):
    tenant = make_tenant(upstream.source(headers={"X-Api-Key": "abcdef-123"}))
    result = "{isError: true, content: [{type: 'text', text: 'bad key abcdef' + '-123'}]}"
    reply = tenant.execute(f"callTool('up_raw', {{result: {result}}})")
    assert (reply.code, reply.message) == ("tool_error", "bad key [redacted]")


def test_a_dead_upstream_is_unavailable_and_its_write_not_in_doubt(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    upstream.stop()
    assert tenant.execute("callTool('up_save')").code == "upstream_unavailable"
    assert tenant.call_statuses() == [("up_save", "error")]


@pytest.mark.parametrize("reply", [(0,), (500,), (200, {}, b"<html>")])
def test_a_write_without_a_clear_answer_is_in_doubt_and_sent_once(make_tenant, upstream, reply):
    tenant = make_tenant(upstream.source())
    refusals = refuse_calls(upstream, *reply)
    failure = tenant.execute("callTool('up_save')").failure
    assert (failure["error"]["code"], failure["calls"][0]["status"]) == ("upstream_unavailable", "unknown")
    assert len(refusals) == 1


def test_a_write_refused_for_another_reason_than_its_session_is_not_sent_again(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    refusals = refuse_calls(upstream, 400)
    assert tenant.execute("callTool('up_save')").code == "upstream_unavailable"
    assert len(refusals) == 1


def test_a_variable_inside_a_header_is_kept_from_the_script(make_tenant, upstream, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "very-private")
    tenant = make_tenant(upstream.source(headers={"X-Login": "me/${CRM_TOKEN}/eu"}))
    assert tenant.execute("callTool('up_headers')").value["X-Login"] == "me/[redacted]/eu"


def test_a_forgotten_session_is_opened_again(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    tenant.execute("callTool('up_echo')")
    upstream.session = "second"
    assert tenant.execute("callTool('up_save', {n: 1})").value == {"n": 1}
    assert upstream.calls == [("echo", {}), ("save", {"n": 1})]


def test_a_redirect_to_another_origin_is_not_followed(make_tenant, upstream):
    tenant = make_tenant(upstream.source(headers={"X-Api-Key": "abcdef-123"}))
    with Upstream() as elsewhere:
        refuse_calls(upstream, 307, {"Location": elsewhere.url})
        assert "not its own origin" in tenant.execute("callTool('up_echo')").message
        assert elsewhere.connections == []


def test_effects_come_from_hints_unless_the_source_overrides_them(make_tenant, upstream):
    upstream.tools.append(tool("vague", {"readOnlyHint": False}))
    tenant = make_tenant(upstream.source(unannotated="read", effects={"add": "write", "s*": "destructive"}))
    effects = {row["name"]: row["effect"] for row in tenant.tools()}
    expected = {"add": "write", "save": "destructive", "echo": "read", "bare": "read", "vague": "write"}
    assert {name: effects[f"up_{name}"] for name in expected} == expected


def test_a_server_of_the_newest_revision_works_as_a_source(platform, make_tenant):
    demo = Tenant(platform, "demo", "").with_new_key()
    tenant = make_tenant({"name": "demo", "kind": "mcp", "url": demo.endpoint, "headers": demo.headers})
    assert tenant.execute("callTool('demo_data_aggregate_sum', {values: [1, 2]})").value["sum"] == 3


def answer_with(upstream, method, answer, status=200, form=b"%s", kind="application/json"):
    """`answer` is the raw text of the reply's last member. Returns the list of requests, which grows."""
    requests = []

    def hook(message):
        if message["method"] == method:
            requests.append(message)
            body = b'{"id": %s, %s}' % (json.dumps(message["id"]).encode(), answer)
            raise HttpReply(status, {"Content-Type": kind}, form % body)

    upstream.hook = hook
    return requests


@pytest.mark.parametrize(
    ("status", "error", "code"),
    [
        (400, b'{"code": -32602, "message": "Unknown session"}', "invalid_arguments"),
        (404, b'{"code": -32601, "message": "No such tool"}', "tool_error"),
        (400, b'{"code": -32000, "message": "Charged, but the checkout session is closed"}', "upstream_unavailable"),
    ],
)
def test_a_tools_error_under_a_4xx_is_not_taken_for_a_lost_session(make_tenant, upstream, status, error, code):
    tenant = make_tenant(upstream.source())
    requests = answer_with(upstream, "tools/call", b'"error": ' + error, status)
    assert (tenant.execute("callTool('up_save')").code, len(requests)) == (code, 1)


@pytest.mark.parametrize(
    ("result", "value"),
    [
        (b'{"structuredContent": [NaN, -Infinity, "\\"NaN"]}', [None, None, '"NaN']),
        (b'{"content": [{"type": "text", "text": "caf\xe9"}]}', "caf\ufffd"),
    ],
)
def test_a_result_that_is_almost_json_is_read_past_a_keep_alive(make_tenant, upstream, result, value):
    tenant = make_tenant(upstream.source())
    form = b"event: ping\ndata: still here\n\ndata: %s\n\n"
    answer_with(upstream, "tools/call", b'"result": ' + result, form=form, kind="text/event-stream")
    assert tenant.execute("[callTool('up_save')]").value == [value]


@pytest.mark.parametrize("flaw", [b"Infinity", b"1e999", b'"caf\xe9"'])
def test_a_schema_that_is_almost_json_does_not_cost_the_list(make_tenant, upstream, flaw):
    tools = b'[{"name": "odd", "inputSchema": {"default": %s}}, {"name": "good"}]' % flaw
    answer_with(upstream, "tools/list", b'"result": {"tools": %s}' % tools)
    assert {row["name"] for row in make_tenant(upstream.source()).tools("source=up")} == {"up_odd", "up_good"}


def test_a_server_without_tools_only_warns(platform, slug, upstream):
    answer_with(upstream, "tools/list", b'"error": {"code": -32601}')
    assert "offers no tools" in platform.apply({"tenant": slug, "sources": [upstream.source()]})


def test_a_server_with_no_route_for_get_keeps_its_session(make_tenant, upstream):
    class OnlyPost(Handler):
        def do_GET(self):
            self.reply(404)

    upstream.RequestHandlerClass, upstream.announces_changes = OnlyPost, True
    tenant = make_tenant(upstream.source())
    pings = answer_with(upstream, "ping", b'"result": {}')
    tenant.call("search")
    eventually(lambda: pings)
    handshakes = answer_with(upstream, "initialize", b'"result": {}')
    assert tenant.execute("callTool('up_echo')").value == {} and not handshakes


def test_an_unclear_complaint_about_the_session_gives_the_next_call_a_new_one(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    refusals = refuse_calls(upstream, 400, {}, b"We dislike that session")
    assert (tenant.execute("callTool('up_save')").code, len(refusals)) == ("upstream_unavailable", 1)
    methods = []
    upstream.hook = lambda message: methods.append(message["method"])
    assert tenant.execute("callTool('up_save')").value == {} and "initialize" in methods
