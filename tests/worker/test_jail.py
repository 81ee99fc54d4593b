"""Ordinary Python in a worker of the real fork server, as if a script had broken out of the engine."""

import json
from pathlib import Path

import pytest

from tests.worker.driver import ForkServer

# Takes the place of the loop that runs scripts. All that comes before it, the jail included, is the real thing.
INMATE = """
import ctypes, json, mmap, os, resource, socket, _thread
from sandbox.worker import loop

parent = os.getpid()
libc = ctypes.CDLL(None, use_errno=True)
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
held = socket.socketpair()  # as the fork server holds its control socket

def protect(access):
    if libc.mprotect(ctypes.byref(ctypes.c_char.from_buffer(page)), 4096, access):
        raise OSError(ctypes.get_errno(), "mprotect")

def is_open(fd):
    try:
        os.write(fd, b"")
    except OSError as error:
        return error.errno != 9
    return True

def serve(fd, *_):
    while attempt := os.read(fd, 4096):
        try:
            outcome = eval(attempt, globals() | {"fd": fd})
        except (OSError, MemoryError, ValueError, RuntimeError):
            outcome = "refused"
        os.write(fd, json.dumps(outcome, default=repr).encode())

loop.serve = serve
"""

REFUSED = [
    "open('{folder}/secret')",
    "open('{folder}/new', 'w')",
    "os.unlink('{folder}/secret')",
    "os.listdir('{folder}')",
    "open('/proc/{neighbour}/environ')",
    "open('/proc/{neighbour}/mem')",
    "os.listdir('/proc/{neighbour}/fd')",
    "os.pidfd_open({neighbour})",
    "os.dup(fd)",
    "socket.socket()",
    "socket.socketpair()",
    "os.fork() or os._exit(0)",
    "_thread.start_new_thread(int, ())",
    "os.execv(sys.executable, [sys.executable, '-c', ''])",
    "os.kill(parent, 0)",
    "os.kill({neighbour}, 0)",
    "os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))",
    "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
    "mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)",
    "mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)",
    "protect(mmap.PROT_READ | mmap.PROT_EXEC)",
    "protect(mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)",
    "mmap.mmap(-1, 4096, mmap.MAP_SHARED)",
    "mmap.mmap(-1, 2**29, mmap.MAP_PRIVATE)",
]


@pytest.fixture(scope="module")
def attempt(engine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jail")
    (folder / "secret").write_text("secret")
    with ForkServer(engine, prelude=INMATE) as server, server.fork() as neighbour, server.fork() as inmate:

        def attempt(code):
            inmate.send(code.format(folder=folder, neighbour=neighbour.pid).encode())
            return json.loads(inmate.connection.recv(4096))

        yield attempt


def test_inmate_can_compute(attempt):
    assert attempt("len(bytearray(2**24)) + len(mmap.mmap(-1, 4096, mmap.MAP_PRIVATE))") == 2**24 + 4096


@pytest.mark.parametrize("code", REFUSED)
def test_inmate_can_do_nothing_else(attempt, code):
    assert attempt(code) == "refused"


def test_inmate_has_no_descriptor_but_its_own(attempt):
    assert attempt("[other - fd for other in range(1024) if is_open(other)]") == [0]


def test_inmate_finds_nothing_in_its_environment(attempt):
    assert set(attempt("list(os.environ)")) <= {"TZ", "LC_CTYPE"}


@pytest.mark.parametrize("code", ["protect(mmap.PROT_READ | mmap.PROT_WRITE)", "mmap.mmap(-1, 1, mmap.MAP_PRIVATE, 0)"])
def test_only_wasm_may_reserve_memory(attempt, engine, code):
    assert (attempt(code) != "refused") == (engine == "wasm")


def test_real_worker_is_jailed(worker):
    worker.run("1")
    process = Path(f"/proc/{worker.pid}")
    assert {"Seccomp:\t2", "NoNewPrivs:\t1"} <= set((process / "status").read_text().splitlines())
    assert (process / "oom_score_adj").read_text() == "1000\n"
