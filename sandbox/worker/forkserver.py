"""The small process that forks workers. It loads once what they all need, so that they share its pages."""

import contextlib
import errno
import gc
import os
import select
import signal
import socket
import time
from typing import NoReturn

from sandbox.worker import loop
from sandbox.worker.engine import Engine
from sandbox.worker.jail import Confinement, Jail, JailUnavailable
from sandbox.worker.memory import keep_free_memory, release_free_memory
from sandbox.worker.protocol import ORDER, PID, Order

_REAP_RETRY_SECONDS = 0.05


def main(engine_name: str, control_fd: int) -> None:
    # The server shares our process group, and wants its running scripts to finish while it shuts down.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.environ["TZ"] = "UTC0"
    time.tzset()
    with socket.socket(fileno=control_fd) as control, contextlib.suppress(ConnectionError):
        control.setblocking(True)
        try:
            jail = _build_jail(engine_name)
            engine = _load_engine(engine_name)
        except (JailUnavailable, ImportError) as problem:
            control.sendall(" ".join(str(problem).split()).encode() + b"\n")
            return
        loop.warm_up(engine)
        gc.collect()
        release_free_memory()
        keep_free_memory()
        gc.freeze()  # or each worker's collector would write to, and so copy, every shared page
        control.sendall(b"\n")
        _ForkServer(control, engine, jail).serve()


def _build_jail(engine_name: str) -> Confinement:
    is_wasm = engine_name == "wasm"
    try:
        jail = Jail(may_reserve_memory=is_wasm)
        jail.probe()
    except JailUnavailable:
        if is_wasm:  # which is a boundary itself
            return Confinement()
        raise
    return jail


def _load_engine(name: str) -> Engine:
    if name == "native":
        from sandbox.worker.native import NativeEngine

        return NativeEngine()
    if name == "wasm":
        try:
            from sandbox.worker.wasm import WasmEngine

            return WasmEngine()
        except Exception as error:  # wasmtime has many ways to fail on a machine that it does not support
            raise ImportError(f"the wasm engine cannot be loaded: {error}") from error
    raise ImportError(f"there is no engine named {name!r}")


class _ForkServer:
    def __init__(self, control: socket.socket, engine: Engine, jail: Confinement) -> None:
        self._control = control
        self._engine = engine
        self._jail = jail
        self._workers: set[int] = set()
        self._dying: set[int] = set()

    def serve(self) -> None:
        try:
            while self._obey_next_order():
                self._dying = {pid for pid in self._dying if os.waitpid(pid, os.WNOHANG)[0] == 0}
        finally:
            for pid in self._workers:
                os.kill(pid, signal.SIGKILL)

    def _obey_next_order(self) -> bool:
        """Returns false once the server has gone."""
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        if not poller.poll(_REAP_RETRY_SECONDS * 1000 if self._dying else None):
            return True
        message, fds = b"", []
        while len(message) < ORDER.size:
            data, received, _, _ = socket.recv_fds(self._control, ORDER.size - len(message), 1)
            if not data:
                return False
            message += data
            fds += received
        order, value = ORDER.unpack(message)
        if order == Order.FORK:
            self._control.sendall(PID.pack(self._fork(fds, value)))
        elif order == Order.REAP and value in self._workers:
            os.kill(value, signal.SIGKILL)
            self._workers.remove(value)
            self._dying.add(value)
        for fd in fds:
            os.close(fd)
        return True

    def _fork(self, fds: list[int], memory_limit_mb: int) -> int:
        if not fds:
            return -errno.EBADF
        parent = os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            return -(error.errno or errno.EAGAIN)
        if pid == 0:
            self._become_worker(fds[0], memory_limit_mb * 2**20, parent)
        self._workers.add(pid)
        return pid

    def _become_worker(self, fd: int, memory_limit_bytes: int, parent: int) -> NoReturn:
        try:
            os.set_blocking(fd, True)
            self._jail.enter(fd, loop.process_memory_bytes(memory_limit_bytes), parent)
            loop.serve(fd, self._engine, memory_limit_bytes)
            os._exit(0)
        finally:
            os._exit(1)
