"""What we ask of the kernel's scheduler for a worker. A request that it refuses costs only speed."""

import ctypes
import os
from contextlib import suppress

_libc = ctypes.PyDLL(None)  # keeps the GIL, which the audit thread would otherwise take


def lower_priority(pid: int) -> None:
    """Let the process run only when nothing else wants to. Nice alone still costs neighbours tenfold at the tail."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)
        if hasattr(os, "SCHED_IDLE"):
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))


def current_core() -> int:
    """Linux only."""
    return int(_libc.sched_getcpu())


def keep_off(pid: int, core: int | None) -> None:
    """Let the process run on any of our cores but this one. Linux only."""
    with suppress(OSError):
        os.sched_setaffinity(pid, os.sched_getaffinity(0) - {core})
