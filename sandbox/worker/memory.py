"""How much a worker's process has grown, and giving that back."""

import ctypes
import resource
import sys
from typing import NamedTuple

_GROWN_BYTES = 32 * 2**20  # past this a fresh fork is better than a fragmented heap
_TRIM_AFTER_BYTES = 8 * 2**20
_OWN_MAPPING_FROM_BYTES = 2 * 2**20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc alone keeps freed memory until asked


class Footprint:
    """Measures from the moment it is made."""

    def __init__(self) -> None:
        self._at_start = self._at_trim = self._before_run = _usage()

    def has_grown(self) -> bool:
        return _usage().peak_bytes - self._at_start.peak_bytes > _GROWN_BYTES

    def may_have_filled(self, heap_bytes: int) -> bool:
        """Whether this run took enough memory to have filled a heap of that size."""
        now = _usage()
        # The peak may be an earlier run's, and huge pages hide what was touched, so neither figure is enough alone.
        was_this_run = (
            now.peak_bytes > self._before_run.peak_bytes
            or now.touched_bytes - self._before_run.touched_bytes > heap_bytes / 4
        )
        return was_this_run and now.peak_bytes - self._at_start.peak_bytes > heap_bytes / 2

    def end_run(self) -> None:
        """Returns freed memory to the system, if enough has been taken to make that worth the time."""
        now = self._before_run = _usage()
        taken = max(now.peak_bytes - self._at_trim.peak_bytes, now.touched_bytes - self._at_trim.touched_bytes)
        if taken > _TRIM_AFTER_BYTES:
            release_free_memory()
            self._at_trim = now


def release_free_memory() -> None:
    if _malloc_trim:
        _malloc_trim(0)


def keep_free_memory() -> None:
    """glibc would hand back the pages of each freed runtime or payload, for the next to fault them in again."""
    if _malloc_trim:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, _TRIM_AFTER_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_FROM_BYTES)


class _Usage(NamedTuple):
    peak_bytes: int
    touched_bytes: int  # in pages written or read for the first time


def _usage() -> _Usage:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return _Usage(usage.ru_maxrss * _MAXRSS_UNIT_BYTES, usage.ru_minflt * resource.getpagesize())
