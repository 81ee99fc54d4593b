"""An audit row that the database will never take costs only its own execution."""

import psycopg
import pytest

from tests.support.platform import Platform

REFUSED = "\N{SNOWMAN}"
MADE_AT_RUN_TIME = f"String.fromCharCode({ord(REFUSED)})"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def node(request, tmp_path_factory, postgres):
    url = ""
    if request.param == "postgres":
        with psycopg.connect(f"{postgres.url}/postgres", autocommit=True) as server:
            server.execute("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
        url = f"{postgres.url}/latin"
    node = Platform(tmp_path_factory.mktemp("node"), DATABASE_URL=url, CODEMODE_EGRESS_ALLOW="127.0.0.1/32")
    with node.serving():
        if not url:
            for table, texts in [("execution", "new.script || new.result"), ("call", "new.arguments || new.result")]:
                when = f"BEFORE INSERT ON sandbox_{table} WHEN instr({texts}, '{REFUSED}')"
                node.db.sql(f"CREATE TRIGGER refuse_{table} {when} BEGIN SELECT RAISE(FAIL, 'refused'); END")
        yield node


def test_a_refused_row_stops_its_own_writes_and_no_other_script(node, upstream):
    tenant = node.tenant("acme", [upstream.source()])
    scripts = [
        f"await callTool('up_save', {{n: 1}}); return {MADE_AT_RUN_TIME}",
        f"await callTool('up_save', {{n: {MADE_AT_RUN_TIME}}})",
        f"await callTool('up_save', {{n: 3}}) // {REFUSED}",
    ]
    for script in scripts:
        assert tenant.execute(script).code == "busy"
        assert tenant.execute("return 1").value == 1
    assert upstream.calls == [("save", {"n": 1})]

    executions = tenant.rows("executions/")[::-2]
    assert [row["status"] for row in executions] == ["succeeded", "failed", "failed"]
    assert [tenant.get(f"executions/{row['id']}/").json()["script"] for row in executions] == [*scripts[:2], ""]
    calls = [(row["status"], row["arguments"]) for row in reversed(tenant.rows("calls/"))]
    assert calls == [("ok", {"n": 1}), ("error", None), ("error", {"n": 3})]
    assert "The database refused" in tenant.rows("calls/")[1]["error"]["message"]
    assert "The database refused an audit row" in node.output
