"""What the kernel says that a process or this machine has used or has. Off Linux, a process reads as zero."""

import mmap
import os
import time
from contextlib import suppress
from pathlib import Path

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_seconds(pid: int) -> float:
    try:
        return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) names
    except OSError:
        return 0


def anonymous_bytes(pid: int) -> int:
    try:
        _, resident, file_backed, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
    except OSError:
        return 0
    return (int(resident) - int(file_backed)) * mmap.PAGESIZE


def machine_memory_bytes() -> int:
    total = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    with suppress(OSError, ValueError):  # no container, or one without a limit
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def lower_priority(pid: int) -> None:
    """Let the process run only when nothing else wants to. Nice alone still costs neighbours tenfold at the tail."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, 19)
        if hasattr(os, "SCHED_IDLE"):
            os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))
