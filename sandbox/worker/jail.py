"""The kernel's boundary around a worker. It must hold even if a script breaks out of the engine."""

import _thread
import contextlib
import ctypes
import errno
import mmap
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_BPF_INSTRUCTION_BYTES = 8
_MAP_GROWSDOWN = 0x100
_FUTEX_PRIVATE_FLAG = 0x80
_PROT_NONE = 0
_MAX_FD = 2**31 - 1 if sys.platform == "linux" else 2**12  # elsewhere they are closed one by one
_WATCH_SECONDS = 0.5
STACK_BYTES = 96 * 2**20  # Linux keeps only 128 MB clear for a stack whose limit is raised after exec
_libc_prctl = getattr(ctypes.CDLL(None, use_errno=True), "prctl", None)

_ALLOWED_SYSCALLS = (
    *("read", "write"),  # of the worker's socket, the only descriptor there is
    *("brk", "mremap", "munmap"),
    *("clock_gettime", "gettimeofday", "getrusage"),
    *("exit", "exit_group", "restart_syscall", "rt_sigreturn"),
)


class JailUnavailable(Exception):
    """This machine cannot jail a process. The message says why."""


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class Confinement:
    """What can be had without seccomp. It is no boundary: it will do only around an engine that is one itself."""

    def enter(self, keep_fd: int, memory_bytes: int, parent: int) -> None:
        """Confines this process for good: to one descriptor, `memory_bytes` more than it has, and its parent's life."""
        for step in _confining_steps(keep_fd, memory_bytes, parent):
            with contextlib.suppress(OSError, ValueError):
                step()


class Jail(Confinement):
    """Built once, then entered by each forked child. Raises JailUnavailable."""

    def __init__(self, *, may_reserve_memory: bool = False) -> None:
        if sys.platform != "linux":
            raise JailUnavailable(f"seccomp needs Linux, and this is {sys.platform}")
        try:
            instructions = _compile_filter(may_reserve_memory)
        except (ImportError, RuntimeError, OSError) as error:
            raise JailUnavailable(f"libseccomp cannot be used: {error}") from error
        self._program = _FilterProgram(len(instructions) // _BPF_INSTRUCTION_BYTES, instructions)

    def enter(self, keep_fd: int, memory_bytes: int, parent: int) -> None:
        for step in _confining_steps(keep_fd, memory_bytes, parent):
            step()
        _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(self._program))

    def probe(self) -> None:
        """Jails a child, since some kernels refuse a filter and some emulators accept one and ignore it."""
        parent = os.getpid()
        reader, writer = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                os.write(writer, self._try_entering(writer, parent).encode())
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader, "rb") as pipe:
            verdict = pipe.read().decode()
        os.waitpid(pid, 0)
        if verdict != "jailed":
            raise JailUnavailable(verdict or "a process died on entering the seccomp jail")

    def _try_entering(self, keep_fd: int, parent: int) -> str:
        try:
            self.enter(keep_fd, 16 * 2**20, parent)
        except OSError as error:
            return f"the kernel refused the seccomp jail: {error}"
        try:
            os.stat("/")
        except PermissionError:
            return "jailed"
        return "the kernel accepted the seccomp filter but does not enforce it"


def _confining_steps(keep_fd: int, memory_bytes: int, parent: int) -> Iterator[Callable[[], None]]:
    yield lambda: _die_with(parent)
    yield _volunteer_for_oom_killer
    yield lambda: _set_limit(resource.RLIMIT_DATA, _data_bytes() + memory_bytes)
    yield lambda: _set_limit(resource.RLIMIT_STACK, STACK_BYTES)
    yield lambda: _prctl(_PR_SET_DUMPABLE, 0)
    yield lambda: _close_all_but(keep_fd)
    for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
        yield partial(_set_limit, limit, 0)
    yield lambda: _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def _die_with(parent: int) -> None:
    if _libc_prctl is None:
        _thread.start_new_thread(_watch, (parent,))
        return
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:  # it died before its death could be watched for
        os._exit(1)


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _volunteer_for_oom_killer() -> None:
    # Some containers mount /proc read-only. This is a preference, not part of the boundary.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
        score.write(b"1000")


def _close_all_but(fd: int) -> None:
    if fd > 0:
        os.closerange(0, fd)
    os.closerange(fd + 1, _MAX_FD)


def _prctl(option: int, first: int, second: int = 0) -> None:
    if _libc_prctl is None or _libc_prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))) != 0:
        code = ctypes.get_errno() or errno.ENOSYS
        raise OSError(code, os.strerror(code))


def _compile_filter(may_reserve_memory: bool) -> bytes:
    import pyseccomp as seccomp  # raises where libseccomp is missing

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    for name in _ALLOWED_SYSCALLS:
        rules.add_rule(seccomp.ALLOW, name)
    # Only plain, private memory, and never executable. RLIMIT_DATA counts it from when it is writable.
    plain = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    is_plain = seccomp.Arg(3, seccomp.MASKED_EQ, plain | mmap.MAP_SHARED | _MAP_GROWSDOWN, plain)
    is_writable = seccomp.Arg(2, seccomp.EQ, mmap.PROT_READ | mmap.PROT_WRITE)
    rules.add_rule(seccomp.ALLOW, "mmap", is_writable, is_plain)
    if may_reserve_memory:  # as wasmtime does: addresses first, then access to them as a memory grows
        rules.add_rule(seccomp.ALLOW, "mmap", seccomp.Arg(2, seccomp.EQ, _PROT_NONE), is_plain)
        rules.add_rule(seccomp.ALLOW, "mprotect", is_writable)
    rules.add_rule(seccomp.ALLOW, "madvise", seccomp.Arg(2, seccomp.EQ, mmap.MADV_DONTNEED))
    rules.add_rule(seccomp.ALLOW, "futex", seccomp.Arg(1, seccomp.MASKED_EQ, _FUTEX_PRIVATE_FLAG, _FUTEX_PRIVATE_FLAG))
    with open(os.memfd_create("seccomp"), "w+b", buffering=0) as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def _set_limit(limit: int, value: int) -> None:
    _, ceiling = resource.getrlimit(limit)
    if ceiling != resource.RLIM_INFINITY:
        value = min(value, ceiling)
    resource.setrlimit(limit, (value, value))


def _data_bytes() -> int:
    with open("/proc/self/statm", "rb", buffering=0) as statm:
        return int(statm.read().split()[5]) * mmap.PAGESIZE
