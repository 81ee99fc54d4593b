"""Metrics, traces and logs, from one server that has them all on."""

import json
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.approvals import decide, paused, pending
from tests.support.platform import Platform, Reply, Tenant, http
from tests.support.processes import eventually
from tests.support.upstream import LoopbackServer, QuietHandler, Upstream

TOKEN = "a-token-for-the-metrics"
PARENT = "b7ad6b7169203331"


class Collector(QuietHandler):
    def do_POST(self):
        for resource in ExportTraceServiceRequest.FromString(self.body()).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.reply(200)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with LoopbackServer(Collector) as collector, Upstream() as upstream:
        collector.spans = []
        platform = Platform(
            tmp_path_factory.mktemp("watched"),
            CODEMODE_EGRESS_ALLOW="127.0.0.1/32",
            CODEMODE_METRICS_TOKEN=TOKEN,
            CODEMODE_LOG_LEVEL="info",
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.origin,
            OTEL_BSP_SCHEDULE_DELAY="50",
        )
        with platform.serving():
            tenant = platform.tenant("acme", [upstream.source()], rules=[{"tools": "up_save", "action": "approve"}])
            yield SimpleNamespace(platform=platform, tenant=tenant, collector=collector)


def scrape(platform):
    text = http.get(f"{platform.url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).raise_for_status().text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {" ".join([one.name.removeprefix("codemode_"), *one.labels.values()]): one.value for one in samples}


def trace(watched, trace_id, count):
    def spans():
        found = {span.name: span for span in watched.collector.spans if span.trace_id.hex() == trace_id}
        return len(found) == count and found

    return eventually(spans)


def entries(platform):
    return [json.loads(line) for line in platform.output.splitlines() if line.startswith('{"time"')]


def test_metrics_need_their_token(watched):
    for headers in ({}, watched.tenant.headers, {"Authorization": b"Bearer \xff"}):
        assert http.get(f"{watched.platform.url}/metrics", headers=headers).status_code == 401


def test_any_process_of_a_node_reports_for_all(make_node):
    with make_node(CODEMODE_METRICS_TOKEN=TOKEN).serving("--workers", "2") as node:
        demo = Tenant(node, "demo", "").with_new_key()
        for script in ["callTool('data_aggregate_sum', {values: [1]})", "callTool('made_up')"] * 6:
            demo.rpc("tools/call", {"name": "execute", "arguments": {"script": script}}, {"Connection": "close"})
        http.post(demo.endpoint, json={})
        wanted = {
            "processes": 2,
            "executions_total succeeded": 6,
            "executions_total unknown_tool": 6,
            "calls_total ok": 6,
            "calls_total invalid": 6,
            "refused_requests_total 401": 1,
            "execution_duration_seconds_bucket 65.536": 12,
        }
        eventually(lambda: wanted.items() <= scrape(node).items())
        assert not [name for name in scrape(node) if "made_up" in name or "demo" in name]


@pytest.mark.parametrize("place", ["header", "_meta"])
def test_a_trace_runs_from_the_client_to_the_upstream(watched, place):
    trace_id = place.encode().hex().ljust(32, "0")
    context = {"traceparent": f"00-{trace_id}-{PARENT}-01"}
    script = "await callTool('up_add', {a: 1, b: 2}); return callTool('up_headers', {note: 'private words'})"
    params = {"name": "execute", "arguments": {"script": script}, "_meta": context if place == "_meta" else {}}
    received = Reply(watched.tenant.rpc("tools/call", params, context if place == "header" else {})["result"]).value
    spans = trace(watched, trace_id, 4)
    request, execution, call = spans["tools/call execute"], spans["execution"], spans["call up_headers"]
    assert request.parent_span_id.hex() == PARENT
    assert execution.parent_span_id == request.span_id
    assert call.parent_span_id == spans["call up_add"].parent_span_id == execution.span_id
    assert received["traceparent"] == f"00-{trace_id}-{call.span_id.hex()}-01"
    assert "private words" not in str(watched.collector.spans)


def test_a_failure_shows_its_code_and_not_its_text(watched):
    script = "callTool('up_raw', {result: {isError: true, content: [{type: 'text', text: 'private words'}]}})"
    params = {"name": "execute", "arguments": {"script": script}, "_meta": {"traceparent": ["malformed"]}}
    failure = Reply(watched.tenant.rpc("tools/call", params, {"traceparent": "00-zz"})["result"]).failure
    [entry] = [entry for entry in entries(watched.platform) if entry.get("execution") == failure["execution"]]
    assert (entry["tenant"], entry["status"], entry["error"], entry["calls"]) == ("acme", "failed", "tool_error", 1)
    assert "tool_error" in str(trace(watched, entry["trace_id"], 3)["call up_raw"])
    assert "private words" not in str(watched.collector.spans) + watched.platform.output


def test_a_resume_belongs_to_the_trace_of_its_own_request(watched):
    execution = (reply := watched.tenant.execute("callTool('up_save')")).failure["execution"]
    paused(reply)
    admin = watched.tenant.with_new_key("--role", "admin")
    decide(admin, pending(admin)[0], "approve")
    params = {"name": "execute", "arguments": {"resume": execution}}
    watched.tenant.rpc("tools/call", params, {"traceparent": f"00-{'7' * 32}-{PARENT}-01"})
    assert "call up_save" in trace(watched, "7" * 32, 3)
    logged = [entry["status"] for entry in entries(watched.platform) if entry.get("execution") == execution]
    assert logged == ["paused", "succeeded"]


def test_nothing_is_on_unless_it_is_asked_for(own_platform):
    own_platform.env["PYTHONPROFILEIMPORTTIME"] = "1"
    with own_platform.serving():
        assert Tenant(own_platform, "demo", "").with_new_key().execute("1").value == 1
        assert http.get(f"{own_platform.url}/metrics").status_code == 404
    assert "tenants.tracing" in own_platform.output and "opentelemetry.sdk" not in own_platform.output
    assert not entries(own_platform)


@pytest.mark.parametrize("name", ["CODEMODE_METRICS_TOKEN", "CODEMODE_LOG_LEVEL", "OTEL_EXPORTER_OTLP_ENDPOINT"])
def test_a_bad_setting_stops_the_start(own_platform, name):
    assert f"codemode: {name} must" in own_platform.shell("doctor", **{name: "short"}).stderr
