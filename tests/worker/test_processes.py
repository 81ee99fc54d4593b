"""The fork server, and the life of a worker."""

import os
import re
import select
import signal
from pathlib import Path

import pytest

from sandbox.worker.protocol import Kind, pack
from tests.worker.driver import PATIENCE_SECONDS, START, ForkServer


def wait_for_death(pidfd):
    assert select.select([pidfd], [], [], PATIENCE_SECONDS)[0]
    os.close(pidfd)


def test_runs_share_nothing(run):
    run("globalThis.left = Object.prototype.polluted = 1; setTimeout(() => console.log('late'), 1)")
    outcome = run("await new Promise((r) => setTimeout(r, 5)); return [typeof left, typeof {}.polluted]")
    assert (outcome.value, outcome.logs) == (["undefined", "undefined"], [])


def test_frames_between_runs_are_ignored(worker):
    worker.run("1")
    worker.send(pack(Kind.TICK, 0, START), pack(Kind.RESULT, 1, START, b"2"))
    assert worker.run("callTool('echo', { a: 1 })").value == {"a": 1}


HOARDS = {
    "objects": "for (;;) all.push({ n: all.length })",
    "a list": "for (let list; ; ) all[0] = list = { list }",
    "strings": "for (;;) all.push('x'.repeat(1000) + all.length)",
    "doubling": "for (let s = 'x'; ; s += s);",
    "buffers": "for (;;) all.push(new Uint8Array(1e6))",
    "one buffer": "new ArrayBuffer(2 ** 30)",
    "promises": "for (;;) all.push((async () => { await 1 })())",
}
ESCAPES = {
    "none": "HOARD",
    "catch": "try { HOARD } catch { all.length = 0 }",
    "finally": "try { HOARD } finally { all.length = 0; return 1 }",
    "rejection": "await Promise.resolve().then(() => { const all = []; HOARD }).catch(() => {})",
}


@pytest.mark.parametrize("hoard", HOARDS.values(), ids=HOARDS)
@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
def test_memory_limit_cannot_be_caught(fork_server, hoard, escape):
    with fork_server.fork(8) as worker:
        failed = worker.run(f"const all = []; {escape.replace('HOARD', hoard)}; return 1").failed
    assert (failed.code, failed.reusable) == ("memory_limit", False)


def test_result_larger_than_memory_is_a_memory_limit(fork_server):
    with fork_server.fork(8) as worker:
        outcome = worker.run("await callTool('t').catch(() => {})", lambda _: b'"%s"' % (b"x" * 10**7))
    assert outcome.failed.code == "memory_limit"


def test_earlier_runs_memory_is_given_back_and_not_held_against_the_next(worker):
    def resident_mb():
        return int(Path(f"/proc/{worker.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20

    worker.run("1")
    before = resident_mb()
    assert worker.run("Array.from({ length: 25000 }, (_, i) => 'x'.repeat(400).padEnd(900, i)).length").value == 25000
    assert worker.run("throw null").failed.code == "script_error"
    assert resident_mb() < before + 8
    assert worker.run("for (let list; ; ) list = { list }").failed.code == "memory_limit"


def test_worker_that_grew_asks_to_be_replaced(fork_server):
    with fork_server.fork(128) as worker:
        failed = worker.run("new Uint8Array(5e7).fill(1); throw 1").failed
    assert (failed.code, failed.reusable) == ("script_error", False)


def test_worker_that_grew_and_succeeded_asks_too(fork_server):
    with fork_server.fork(128) as worker:
        assert worker.run("1").returned.reusable
        assert not worker.run("new Uint8Array(5e7).fill(1).length").returned.reusable


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("throw null", "script_error"),
        ("try { throw null } catch (e) { throw e } finally {}", "script_error"),
        ("await Promise.reject(null)", "script_error"),
        ("try { throw null } catch {} try { for (let list; ; ) list = { list } } catch {}", "memory_limit"),
    ],
)
def test_scripts_own_null_is_not_taken_for_a_full_heap(fork_server, ending, code):
    with fork_server.fork(16) as worker:
        assert worker.run(f"const held = new Uint8Array(12e6).fill(1); {ending}").failed.code == code


def test_pid_stays_reserved_until_it_is_reaped(fork_server):
    with fork_server.fork() as worker:
        pidfd = os.pidfd_open(worker.pid)
        os.kill(worker.pid, signal.SIGKILL)
        wait_for_death(pidfd)
        with fork_server.fork():
            assert "zombie" in Path(f"/proc/{worker.pid}/status").read_text()
    with fork_server.fork():  # answered only after the order before it
        assert not Path(f"/proc/{worker.pid}").exists()


@pytest.mark.parametrize("end", [lambda server: server.control.close(), lambda server: server.process.kill()])
def test_workers_die_with_the_fork_server(engine, end):
    with ForkServer(engine) as server:
        worker = server.fork()
        with worker.connection:
            worker.start("console.log(); for (;;);")
            worker.receive()
            pidfd = os.pidfd_open(worker.pid)
            end(server)
            wait_for_death(pidfd)


def test_signals_meant_for_the_server_are_ignored(fork_server, worker):
    for pid in (fork_server.process.pid, worker.pid):
        os.kill(pid, signal.SIGINT)
        os.kill(pid, signal.SIGTERM)
    with fork_server.fork() as other:
        assert worker.run("1").value == other.run("1").value == 1


def without(module):
    return f"import sys; sys.modules[{module!r}] = None; "


@pytest.mark.parametrize(
    ("name", "missing", "words"), [("native", "pyseccomp", "libseccomp"), ("wasm", "wasmtime", "wasm")]
)
def test_greeting_says_why_there_is_no_boundary(name, missing, words):
    with ForkServer(name, prelude=without(missing)) as server:
        assert words in server.greeting


@pytest.mark.parametrize(
    "prelude", ["", "from sandbox.worker import jail; jail._libc_prctl = None; "], ids=["Linux", "no prctl"]
)
def test_wasm_runs_confined_where_there_is_no_seccomp(prelude):
    with ForkServer("wasm", prelude=without("pyseccomp") + prelude) as server:
        assert server.greeting == "\n"
        worker = server.fork()
        with worker.connection:
            assert worker.run("callTool('echo', { a: 1 })").value == {"a": 1}
            assert re.search(r"Max open files +0 ", Path(f"/proc/{worker.pid}/limits").read_text())
            worker.start("console.log(); for (;;);")
            worker.receive()
            pidfd = os.pidfd_open(worker.pid)
            server.process.kill()
            wait_for_death(pidfd)
