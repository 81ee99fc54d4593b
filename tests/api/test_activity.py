import csv
import io
import json

from tests.support.processes import eventually, in_background

SUM = "await callTool('data_aggregate_sum', {values: [1, 2]})"


def test_an_export_has_every_row_that_the_caller_may_read(make_tenant, api_of):
    tenant, neighbour = make_tenant(max_tool_calls=2000), make_tenant()
    tenant.execute(f"for (let n = 0; n < 1100; n++) {SUM}; await callTool('nothing')")  # more than one batch
    neighbour.execute(SUM)
    response = tenant.get("calls/export/")
    assert "content-length" not in response.headers
    exported = [json.loads(line) for line in response.text.splitlines()]
    assert len(exported) == 1101 and exported == tenant.rows("calls/?page_size=500")
    assert json.loads(tenant.get("calls/export/?status=invalid").text)["tool"] == "nothing"
    assert api_of(tenant, "agent").get("calls/export/").text == ""
    table = list(csv.DictReader(io.StringIO(tenant.get("calls/export/?format=csv").text)))
    assert [(row["id"], row["started_at"]) for row in table] == [(row["id"], row["started_at"]) for row in exported]
    assert json.loads(table[-1]["arguments"]) == {"values": [1, 2]}


def test_no_cell_is_a_formula(tenant):
    scripts = ["=1+1", "+1", "-1", "@x", " \n=1", "\t1"]
    for script in scripts:
        tenant.execute(script)
    tenant.execute('console.log("a,\\n=1"); 1')
    first, *others = csv.DictReader(io.StringIO(tenant.get("executions/export/?format=csv").text))
    assert [row["script"] for row in reversed(others)] == [f"'{script}" for script in scripts]
    assert first["console"] == "a,\n=1"


def test_a_batch_ends_early_when_its_rows_are_large(tenant):
    from sandbox.models import Execution
    from tenants.api.pages import read_batch
    from tenants.scoping import every_tenant

    for n in range(3):
        tenant.execute(f"return {n} // {'x' * 6000}")
    with every_tenant():
        rows = Execution.objects.filter(tenant__slug=tenant.slug).values("id", "script", "result")
        first = read_batch(rows, "-id", None, 500, 10_000)
        second = read_batch(rows, "-id", first.rest, 500, 10_000)
    assert [[row["result"] for row in batch.rows] for batch in (first, second)] == [["2", "1"], ["0"]]
    assert second.rest is None


def test_a_running_execution_can_be_cancelled(tenant, admin, api_of):
    reply = in_background(tenant.execute, "await new Promise(done => setTimeout(done, 12_000))")
    [running] = eventually(lambda: admin.rows("executions/?status=running"))
    path = f"executions/{running['id']}/cancel/"
    api_of(tenant, "agent").refused("POST", path, 404)
    api_of(tenant, "auditor").refused("POST", path, 403)
    admin.ok("POST", path, 202)
    assert reply.result().code == "cancelled"
    assert "not running" in admin.refused("POST", path)["message"]


def test_statistics_count_what_ran(tenant, admin, api_of):
    tenant.execute(f"{SUM}; null.x")
    figures = eventually(lambda: (found := admin.ok("GET", "statistics/?hours=2"))["errors"] and found)
    assert (figures["errors"], len(figures["series"])) == ({"script_error": 1}, 2)
    assert [use["tool"] for use in figures["top_tools"]] == ["data_aggregate_sum"]
    api_of(tenant).refused("GET", "statistics/", 403)


def test_a_search_that_gives_up_goes_on_in_the_next_page(tenant, monkeypatch):
    from django.test import Client

    monkeypatch.setattr("sandbox.history.MAX_SEARCHED_ROWS", 2)
    refused = "await callTool('data_filter_records').catch(() => 1)"
    other = "await callTool('data_aggregate_sum').catch(() => 1)"
    tenant.execute(";".join([other, *[SUM, refused] * 5, other]))
    address, pages = f"/api/v1/tenants/{tenant.slug}/calls/?tool=data_aggregate_sum&status=invalid", []
    while address:
        page = Client(HTTP_HOST="127.0.0.1").get(address, headers=tenant.headers).json()
        address, pages = page["next"], [*pages, [call["seq"] for call in page["results"]]]
    assert pages == [[12], [], [1]]
