"""How much a worker's process has grown, and giving that back."""

import ctypes
import resource
import sys

_GROWN_BYTES = 32 * 2**20  # past this a fresh fork is better than a fragmented heap
_TRIM_AFTER_FAULTS = 1000  # pages touched for the first time
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # glibc alone keeps freed memory until asked


class Footprint:
    """Measures from the moment it is made."""

    def __init__(self) -> None:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        self._first_peak = usage.ru_maxrss
        self._faults_at_trim = usage.ru_minflt

    def peak_growth_bytes(self) -> int:
        return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - self._first_peak) * _MAXRSS_UNIT_BYTES

    def has_grown(self) -> bool:
        return self.peak_growth_bytes() > _GROWN_BYTES

    def trim(self) -> None:
        """Returns freed memory to the system, if enough has been taken to make that worth the time."""
        faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        if _malloc_trim and faults - self._faults_at_trim > _TRIM_AFTER_FAULTS:
            _malloc_trim(0)
            self._faults_at_trim = faults
