"""The kernel's boundary around a worker. It must hold even if a script breaks out of the engine."""

import contextlib
import ctypes
import errno
import mmap
import os
import resource
import signal
import sys

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_BPF_INSTRUCTION_BYTES = 8
_MAP_GROWSDOWN = 0x100
_FUTEX_PRIVATE_FLAG = 0x80
_MAX_FD = 2**31 - 1
_STACK_BYTES = 96 * 2**20  # see native.py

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


class Jail:
    """Built once, then entered by each forked child. Raises JailUnavailable."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise JailUnavailable(f"seccomp needs Linux, and this is {sys.platform}")
        try:
            instructions = _compile_filter()
        except (ImportError, RuntimeError, OSError) as error:
            raise JailUnavailable(f"libseccomp cannot be used: {error}") from error
        self._program = _FilterProgram(len(instructions) // _BPF_INSTRUCTION_BYTES, instructions)
        self._libc_prctl = ctypes.CDLL(None, use_errno=True).prctl
        self._libc_prctl.argtypes = (ctypes.c_int, *[ctypes.c_ulong] * 4)

    def enter(self, keep_fd: int, memory_bytes: int, parent: int) -> None:
        """Confines this process for good: to one descriptor, `memory_bytes` more than it has, and its parent's life."""
        self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            raise ProcessLookupError("the parent died before its death could be watched for")
        # Some containers mount /proc read-only. This is a preference, not part of the boundary.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")
        _set_limit(resource.RLIMIT_DATA, _data_bytes() + memory_bytes)
        _set_limit(resource.RLIMIT_STACK, _STACK_BYTES)
        self._prctl(_PR_SET_DUMPABLE, 0)
        if keep_fd > 0:
            os.closerange(0, keep_fd)
        os.closerange(keep_fd + 1, _MAX_FD)
        for limit in (resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE, resource.RLIMIT_NPROC):
            _set_limit(limit, 0)
        self._prctl(_PR_SET_NO_NEW_PRIVS, 1)
        self._prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(self._program))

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

    def _prctl(self, option: int, first: int, second: int = 0) -> None:
        if self._libc_prctl(option, first, second, 0, 0) != 0:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code))


def _compile_filter() -> bytes:
    import pyseccomp as seccomp  # raises where libseccomp is missing

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    for name in _ALLOWED_SYSCALLS:
        rules.add_rule(seccomp.ALLOW, name)
    # Only plain, writable, private memory: RLIMIT_DATA counts no other kind.
    plain = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    rules.add_rule(
        seccomp.ALLOW,
        "mmap",
        seccomp.Arg(2, seccomp.EQ, mmap.PROT_READ | mmap.PROT_WRITE),
        seccomp.Arg(3, seccomp.MASKED_EQ, plain | mmap.MAP_SHARED | _MAP_GROWSDOWN, plain),
    )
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
