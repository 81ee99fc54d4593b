import os
import signal

import pytest

from tests.support.processes import descendants, eventually, in_background

pytestmark = pytest.mark.slow


def test_a_crash_leaves_no_worker_and_its_work_reads_interrupted(own_platform, upstream):
    with own_platform.serving() as platform:
        tenant = platform.tenant("acme", [upstream.source()])
        in_background(tenant.execute, "await callTool('up_slow_save', {n: 1})")
        eventually(lambda: upstream.calls)
        children = descendants(platform.process.pid)
        assert len(children) >= 2
        platform.process.kill()
        eventually(lambda: not set(children) & set(descendants(0)))
    platform.end_leases()
    with own_platform.serving():
        assert [row["status"] for row in tenant.rows("executions/")] == ["interrupted"]
        assert tenant.call_statuses() == [("up_slow_save", "unknown")]


def test_another_process_leaves_a_live_execution_alone(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    reply = in_background(tenant.execute, "await callTool('up_slow_save', {})")
    eventually(lambda: upstream.calls)
    assert platform.shell("run", tenant.slug, "-", input="1").stdout == "1\n"
    assert [row["status"] for row in tenant.rows("executions/")] == ["running"]
    upstream.gate.set()
    assert reply.result().value == {}


def test_a_stopping_server_finishes_its_scripts(own_platform, upstream):
    with own_platform.serving() as platform:
        tenant = platform.tenant("acme", [upstream.source()])
        reply = in_background(tenant.execute, "return await callTool('up_slow_save', {n: 1})")
        eventually(lambda: upstream.calls)
        os.killpg(platform.process.pid, signal.SIGINT)  # as Ctrl-C does
        upstream.gate.set()
        assert reply.result().value == {"n": 1}
        assert platform.process.wait(10) == 0
        assert "Traceback" not in platform.output


def test_scripts_run_again_after_the_fork_server_is_killed(own_platform, upstream):
    with own_platform.serving() as platform:
        tenant = platform.tenant("acme", [upstream.source()])
        reply = in_background(tenant.execute, "await callTool('up_wait', {})")
        eventually(lambda: upstream.calls)
        os.kill(descendants(platform.process.pid)[0], signal.SIGKILL)
        assert reply.result().code == "sandbox_crashed"
        eventually(lambda: not tenant.execute("return 1").result["isError"])


def test_a_write_is_not_sent_while_the_audit_log_cannot_be_written(own_platform, upstream):
    with own_platform.serving() as platform:
        tenant = platform.tenant("acme", [upstream.source()])
        with platform.db.refusing("sandbox_call"):
            first = tenant.execute("await callTool('up_save', {n: 1})")
            assert (first.code, first.failure["calls"]) == ("busy", [])
            assert "Nothing ran" in tenant.execute("await callTool('up_echo', {})").message
        assert upstream.calls == []

        assert tenant.execute("await callTool('up_save', {n: 2})").value == {"n": 2}
        assert tenant.call_statuses() == [("up_save", "error"), ("up_save", "ok")]
