"""Faults of one machine, on SQLite."""

import os
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.support.counting import CountingUpstream
from tests.support.load import leaving_no_process, outcome_of, start_script, under_load
from tests.support.platform import Platform
from tests.support.processes import descendants, eventually


@pytest.fixture(scope="module")
def upstream():
    with CountingUpstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A small one, where this user may mount it."""
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], capture_output=True)
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", folder], check=True)


@pytest.fixture(scope="module")
def tenant(tmp_path_factory, disk, upstream):
    settings = {"CODEMODE_EGRESS_ALLOW": "127.0.0.1/32", "CODEMODE_DATA_DIR": str(disk / "data")}
    with leaving_no_process(Platform(tmp_path_factory.mktemp("node"), **settings)) as node:
        yield node.tenant("acme", [upstream.source()], timeout_ms=60_000)


@contextmanager
def full(disk, node):
    if disk.is_mount():
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(48 * 2**20))
        yield
        (disk / "filler").unlink()
    else:
        before = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        yield
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("victims", [slice(1, None), slice(1)], ids=["workers", "fork server"])
def test_a_part_of_the_sandbox_is_killed(tenant, upstream, victims):
    with under_load(upstream, tenant, may_fail_with=["sandbox_crashed"]) as load:
        name, outcome = load.start_slow_write(tenant)
        for pid in descendants(tenant.platform.process.pid)[victims]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert outcome.result() == (None, "sandbox_crashed")
        upstream.answer(name)
    assert (load.calls[name]["status"], load.endings[name]) == ("ok", "failed")


def test_the_upstream_is_killed(tenant, upstream):
    with under_load(upstream, tenant, may_fail_with=["upstream_unavailable"]) as load:
        name, outcome = load.start_slow_write(tenant)
        upstream.kill()
        assert outcome.result() == (None, "upstream_unavailable")
        eventually(lambda: load.failures.total() > 6)
        upstream.start()
    assert load.calls[name]["status"] == "unknown"


def test_a_client_drops_in_the_middle_of_a_script(tenant, upstream):
    with under_load(upstream, tenant) as load:
        sent, never = load.new_name(), load.new_name()
        script = f"await callTool('up_slow_save', {{name: '{sent}'}}); await callTool('up_save', {{name: '{never}'}})"
        with start_script(tenant, script):
            eventually(lambda: sent in upstream.writes)
        eventually(lambda: any(sent in row["script"] for row in tenant.rows("executions/?status=failed")))
        upstream.answer(sent)
    assert (load.calls[sent]["status"], load.endings[sent]) == ("ok", "failed")
    assert never not in upstream.writes


def test_a_reader_stalls(tenant, upstream):
    with under_load(upstream, tenant) as load:
        name = load.new_name()
        with start_script(tenant, f"callTool('up_save', {{name: '{name}'}})") as stalled:
            stalled.sendall(b"GET /static/admin/js/vendor/jquery/jquery.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100)
            stalled.settimeout(1)
            with pytest.raises(TimeoutError):  # the server stops reading, where it could only buffer
                for _ in range(200):
                    stalled.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nFiller: %b\r\n\r\n" % (b"x" * 8000) * 128)
            load.await_answers()
    assert load.endings[name] == "succeeded"


def test_the_disk_fills_up(tenant, upstream, disk):
    with under_load(upstream, tenant, may_fail_with=["busy", "upstream_unavailable"]) as load:
        name, outcome = load.start_slow_write(tenant)
        with full(disk, tenant.platform):
            # Large scripts use up the pages that the database has to spare.
            eventually(lambda: outcome_of(tenant, f"1 // {'x' * 90_000}")[1] == "busy", 30)
            upstream.answer(name)
            assert outcome.result() == (None, "busy")
            for _ in range(20):
                assert "Nothing ran" in tenant.execute("'refused'").message
            assert tenant.get("executions/").status_code in (200, 503)
    assert (load.calls[name]["status"], load.endings[name]) == ("ok", "succeeded")
    assert "'refused'" not in [row["script"] for row in tenant.rows("executions/?page_size=500")], "they piled up"
