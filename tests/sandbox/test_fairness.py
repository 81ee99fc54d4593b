import os
import textwrap

import pytest

from tests.support.platform import Platform
from tests.support.processes import descendants, eventually, in_background

pytestmark = pytest.mark.slow


def demoted(platform):
    def is_demoted(pid):
        try:
            return os.sched_getscheduler(pid) == os.SCHED_IDLE
        except ProcessLookupError:
            return False

    return list(filter(is_demoted, descendants(platform.process.pid)))


def test_a_worker_that_computes_for_long_loses_priority_and_is_retired(platform, make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    reply = in_background(tenant.execute, "for (let i = 0; i < 2e7; i++); await callTool('up_wait')")
    eventually(lambda: upstream.calls and demoted(platform), 60)
    upstream.gate.set()
    assert reply.result().value == {}
    eventually(lambda: not demoted(platform))


@pytest.fixture(scope="module")
def small_node(tmp_path_factory):
    limits = {"CODEMODE_MAX_WORKERS": "8", "CODEMODE_WORKER_MEMORY_MB": "200", "CODEMODE_EGRESS_ALLOW": "127.0.0.1"}
    with Platform(tmp_path_factory.mktemp("small"), **limits).serving() as platform:
        yield platform


def test_no_tenant_takes_every_worker(small_node, upstream):
    flood, quiet = (small_node.tenant(slug, [upstream.source()]) for slug in ("flood", "quiet"))
    replies = [in_background(flood.execute, "await callTool('up_wait')") for _ in range(12)]
    eventually(lambda: len(upstream.calls) >= 4)
    assert quiet.execute("1").value == 1
    assert len(upstream.calls) == 4
    assert len(descendants(small_node.process.pid)) <= 8 + 1  # with the fork server
    upstream.gate.set()
    assert [reply.result().value for reply in replies] == [{}] * 12


def test_on_a_full_node_the_tenant_that_holds_the_most_memory_loses_a_script(small_node, upstream):
    hog, modest = (small_node.tenant(slug, [upstream.source()]) for slug in ("hog", "modest"))
    hold = "const held = new Uint8Array({}e6).fill(1); await callTool('up_wait'); return held.length"
    survivor = in_background(modest.execute, hold.format(70))
    eventually(lambda: upstream.calls)
    hogs = [in_background(hog.execute, hold.format(60)) for _ in range(3)]
    eventually(lambda: any(reply.done() for reply in hogs))
    upstream.gate.set()
    assert survivor.result().value == 70e6
    assert {reply.result().code for reply in hogs if reply.result().result["isError"]} == {"memory_limit"}


def without_seccomp(folder):
    """The server starts under a filter by which the kernel refuses every further one, as some containers do."""
    (folder / "sitecustomize.py").write_text(
        textwrap.dedent("""
            import errno, pyseccomp as seccomp
            rules = seccomp.SyscallFilter(seccomp.ALLOW)
            rules.add_rule(seccomp.ERRNO(errno.EINVAL), "prctl", seccomp.Arg(0, seccomp.EQ, 22))
            rules.load()
        """)
    )
    return Platform(folder, PYTHONPATH=str(folder))


def test_without_seccomp_scripts_run_on_wasm(tmp_path):
    with without_seccomp(tmp_path).serving() as platform:
        assert platform.tenant("acme", []).execute("6 * 7").value == 42
        assert "Every script will run on the wasm engine" in platform.output


def test_without_either_boundary_scripts_are_refused(tmp_path):
    (tmp_path / "wasmtime.py").write_text("raise ImportError('wasmtime is broken')")
    with without_seccomp(tmp_path).serving() as platform:
        reply = platform.tenant("acme", []).execute("6 * 7")
        assert reply.code == "sandbox_crashed"
        assert "wasmtime is broken" in reply.message and "no seccomp" in reply.message


def test_a_policy_can_choose_wasm(make_tenant):
    script = "return [(await callTool('data_aggregate_sum', {values: [1, 2]})).sum]"
    assert make_tenant(engine="wasm").execute(script).value == [3]
