"""Waiting, and looking at processes."""

import atexit
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def eventually(check, seconds=10):
    """The first truthy value of `check`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def in_background(function, *args):
    return ThreadPoolExecutor(1).submit(function, *args)


def free_port():
    """It stays bound, without listening, so that the kernel gives it to no other test before its server is up."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    atexit.register(holder.close)
    return holder.getsockname()[1]


def descendants(pid):
    """The live processes under `pid`."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if state != "Z":
            parents[int(stat.parent.name)] = int(parent)
    found = [child for child, parent in parents.items() if parent == pid]
    for process in found:
        found += [child for child, parent in parents.items() if parent == process]
    return found
