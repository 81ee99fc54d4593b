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


def has_idle_core() -> bool:
    """At this moment. The count is of the whole host, so in a container this errs towards no."""
    try:
        runnable, _ = Path("/proc/loadavg").read_bytes().split()[3].split(b"/")
    except OSError:
        return False
    return int(runnable) < CORES
