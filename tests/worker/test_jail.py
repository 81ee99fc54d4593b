"""Ordinary Python inside the jail, as if a script had broken out of the engine."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

INMATE = """
import json, mmap, os, resource, socket, sys
from sandbox.worker.jail import Jail

folder, attempts = sys.argv[1], json.loads(sys.argv[2])
other = os.open(f"{folder}/secret", os.O_RDONLY)
jail, parent = Jail(), os.getpid()
if os.fork():
    sys.exit(os.wait()[1])
jail.enter(1, 32 * 2**20, parent)
outcomes = {}
for attempt in attempts:
    try:
        eval(attempt)
        outcomes[attempt] = "allowed"
    except (OSError, MemoryError, ValueError):
        outcomes[attempt] = "refused"
os.write(1, json.dumps(outcomes).encode())
os._exit(0)
"""

ALLOWED = ["bytearray(2**24)", "mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)"]
REFUSED = [
    "open(f'{folder}/secret')",
    "open(f'{folder}/new', 'w')",
    "os.unlink(f'{folder}/secret')",
    "os.listdir(folder)",
    "os.read(other, 1)",
    "os.write(2, b'x')",
    "os.dup(1)",
    "socket.socket()",
    "socket.socketpair()",
    "os.fork() or os._exit(0)",
    "os.execv(sys.executable, [sys.executable, '-c', ''])",
    "os.kill(parent, 0)",
    "os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))",
    "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))",
    "mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)",
    "mmap.mmap(-1, 4096, mmap.MAP_SHARED)",
    "bytearray(2**26)",
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jail")
    (folder / "secret").write_text("secret")
    command = [sys.executable, "-c", INMATE, folder, json.dumps(ALLOWED + REFUSED)]
    return json.loads(subprocess.run(command, capture_output=True, check=True, timeout=20).stdout)


@pytest.mark.parametrize("attempt", ALLOWED + REFUSED)
def test_jail_allows_only_computing(outcomes, attempt):
    assert outcomes[attempt] == ("allowed" if attempt in ALLOWED else "refused")


def test_real_worker_is_jailed(worker):
    worker.run("1")
    process = Path(f"/proc/{worker.pid}")
    assert {"Seccomp:\t2", "NoNewPrivs:\t1"} <= set((process / "status").read_text().splitlines())
    assert (process / "oom_score_adj").read_text() == "1000\n"
