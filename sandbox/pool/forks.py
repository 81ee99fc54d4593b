"""Starts a fork server, and orders workers from it."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from typing import Self

from sandbox.pool.errors import SandboxUnavailable
from sandbox.pool.worker import Shape, Worker
from sandbox.worker.protocol import ORDER, PID, Order

logger = logging.getLogger(__name__)

START_TIMEOUT_S = 30
FORK_TIMEOUT_S = 10
SEND_BUFFER_BYTES = 2**19  # so that a large result is on its way while the server logs it
_MAIN = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from sandbox.worker.forkserver import main; main(sys.argv[1], int(sys.argv[2]))"
)


class EngineRefused(SandboxUnavailable):
    """This machine cannot run an engine safely, and trying again will not change that."""


class ForkServer:
    """One fork server process. When it dies its workers die too, and a new ForkServer takes over."""

    def __init__(self, engine: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _MAIN, engine, str(theirs.fileno()), *sys.path],
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._control.setblocking(False)
        self._workers: dict[Worker, Callable[[], None]] = {}  # each with what to call when it is gone
        self._orders: deque[tuple[bytes, socket.socket | None]] = deque()
        self._awaited_pids: deque[asyncio.Future[int]] = deque()
        self._received = b""
        self.is_alive = True

    @classmethod
    async def start(cls, engine: str) -> Self:
        server = cls(engine)
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                problem = await server._read_greeting()
        except (TimeoutError, EOFError, OSError):
            server.close()
            raise SandboxUnavailable("the fork server failed to start; the server's log has the reason") from None
        if problem:
            server.close()
            raise EngineRefused(problem)
        server._loop.add_reader(server._control.fileno(), server._read_pids)
        return server

    async def fork(self, shape: Shape, on_gone: Callable[[], None]) -> Worker:
        """Not to be cancelled: a worker that was ordered must be received, or nobody would reap it."""
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        answer: asyncio.Future[int] = self._loop.create_future()
        self._awaited_pids.append(answer)
        self._order(Order.FORK, shape.memory_limit_mb, theirs)
        watchdog = self._loop.call_later(FORK_TIMEOUT_S, self.close)
        pid = await answer
        watchdog.cancel()
        if pid <= 0 or not self.is_alive:
            ours.close()
            raise SandboxUnavailable(f"cannot fork: {os.strerror(-pid)}" if pid < 0 else "the fork server ended")
        worker = Worker(pid, shape, self._reap)
        self._workers[worker] = on_gone
        try:
            await self._loop.create_unix_connection(lambda: worker, sock=ours)
        except OSError:
            ours.close()
            worker.kill()  # the pool finds it dead, like any other that ends at once
        return worker

    def close(self) -> None:
        if not self.is_alive:
            return
        self.is_alive = False
        self._loop.remove_reader(self._control.fileno())
        self._loop.remove_writer(self._control.fileno())
        self._control.close()  # at which the fork server kills its workers and exits
        self._loop.run_in_executor(None, self._wait_for_exit)
        self._drop_orders()
        while self._workers:
            worker, on_gone = self._workers.popitem()
            on_gone()
            worker.forget("the fork server ended")

    def _wait_for_exit(self) -> None:
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    async def _read_greeting(self) -> str:
        greeting = b""
        while not greeting.endswith(b"\n"):
            if not (data := await self._loop.sock_recv(self._control, 4096)):
                raise EOFError
            greeting += data
        return greeting.decode().strip()

    def _reap(self, worker: Worker) -> None:
        self._workers.pop(worker)()
        self._order(Order.REAP, worker.pid, None)

    def _order(self, order: Order, value: int, attached: socket.socket | None) -> None:
        self._orders.append((ORDER.pack(order, value), attached))
        if not self.is_alive:
            self._drop_orders()
        elif len(self._orders) == 1:
            self._loop.add_writer(self._control.fileno(), self._write_orders)

    def _write_orders(self) -> None:
        try:
            while self._orders:
                data, attached = self._orders[0]
                socket.send_fds(self._control, [data], [attached.fileno()] if attached else [])
                self._orders.popleft()
                if attached:
                    attached.close()
            self._loop.remove_writer(self._control.fileno())
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def _drop_orders(self) -> None:
        while self._orders:
            if attached := self._orders.popleft()[1]:
                attached.close()
        while self._awaited_pids:
            self._awaited_pids.popleft().set_result(0)

    def _read_pids(self) -> None:
        try:
            data = self._control.recv(4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self.close()
            return
        self._received += data
        while len(self._received) >= PID.size:
            self._awaited_pids.popleft().set_result(PID.unpack_from(self._received)[0])
            self._received = self._received[PID.size :]


class Forks:
    """Forks workers of any engine, starting and restarting fork servers as they are needed."""

    def __init__(self) -> None:
        self.worker_count = 0  # alive or on order
        self._servers: dict[str, asyncio.Task[ForkServer]] = {}
        self._has_no_jail = False

    async def server(self, engine: str) -> ForkServer:
        """Where the kernel has no jail for the native engine, WebAssembly is the boundary."""
        if engine == "native" and not self._has_no_jail:
            try:
                return await self._started("native")
            except EngineRefused as refusal:
                if not self._has_no_jail:
                    logger.warning("Every script will run on the wasm engine: %s", refusal)
                self._has_no_jail = True
        try:
            return await self._started("wasm")
        except EngineRefused as refusal:
            also = ", and there is no seccomp jail for the native one" * self._has_no_jail
            raise SandboxUnavailable(f"the wasm engine cannot start ({refusal}){also}") from None

    def fork(self, shape: Shape) -> asyncio.Task[Worker]:
        self.worker_count += 1
        return asyncio.create_task(self._fork(shape))

    async def close(self) -> None:
        for server in await asyncio.gather(*self._servers.values(), return_exceptions=True):
            if isinstance(server, ForkServer):
                server.close()

    async def _started(self, engine: str) -> ForkServer:
        start = self._servers.get(engine)
        if start is None or (start.done() and _is_worth_restarting(start)):
            start = self._servers[engine] = asyncio.create_task(ForkServer.start(engine))
        return await asyncio.shield(start)

    async def _fork(self, shape: Shape) -> Worker:
        try:
            return await (await self.server(shape.engine)).fork(shape, self._count_gone)
        except BaseException as error:
            self._count_gone()
            if isinstance(error, OSError):
                raise SandboxUnavailable(f"cannot start a worker: {error.strerror}") from None
            raise

    def _count_gone(self) -> None:
        self.worker_count -= 1


def _is_worth_restarting(start: asyncio.Task[ForkServer]) -> bool:
    error = start.exception()
    return not isinstance(error, EngineRefused) if error else not start.result().is_alive
