"""`serve --workers N`: keeps N server processes running on one port.

Each holds one end of a socket pair. It writes a byte there once it serves, and stops at once when the other end closes.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.management import CommandError

logger = logging.getLogger(__name__)

RESTART_AFTER_S = 0.2
MAX_RESTART_AFTER_S = 10
LAST_WORDS_S = 15  # for a process to write out its audit log, once it is told to stop at once

_CODEMODE = (sys.executable, "-P", "-c", "from codemode_platform.cli import main; main()")


class Supervisor:
    def __init__(self, count: int, host: str, port: int, on_ready: Callable[[], None]) -> None:
        self._count = count
        self._on_ready = on_ready
        self._command = (*_CODEMODE, "serve", "--host", host, "--port", str(port), "--supervisor")
        budgets = ("CODEMODE_MAX_WORKERS", "CODEMODE_WORKER_MEMORY_MB")
        self._env = os.environ | {name: str(max(1, getattr(settings, name) // count)) for name in budgets}
        self._lines: dict[asyncio.subprocess.Process, socket.socket] = {}
        self._started = 0
        self._has_failed = False
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        await asyncio.gather(*(self._keep_one_running() for _ in range(self._count)))
        if self._has_failed:
            raise CommandError("A server process could not start. Its error is above.")

    def _stop(self) -> None:
        for process, line in self._lines.items():
            with suppress(OSError):
                if self._stopping.is_set():
                    line.shutdown(socket.SHUT_WR)
                else:
                    process.terminate()
        self._stopping.set()

    async def _keep_one_running(self) -> None:
        has_ever_served, pause_s = False, RESTART_AFTER_S
        while not self._stopping.is_set():
            has_served, status = await self._run_one()
            has_ever_served |= has_served
            if self._stopping.is_set():
                return
            if not has_ever_served:
                self._has_failed = True
                self._stop()
                return
            logger.error("A server process ended with status %s, and is being replaced", status)
            pause_s = RESTART_AFTER_S if has_served else min(2 * pause_s, MAX_RESTART_AFTER_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause_s)

    async def _run_one(self) -> tuple[bool, int]:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *self._command, str(theirs.fileno()), env=self._env, pass_fds=[theirs.fileno()]
                )
            self._lines[process] = ours
            if self._stopping.is_set():
                process.terminate()
            ours.setblocking(False)
            if has_served := bool(await asyncio.get_running_loop().sock_recv(ours, 1)):
                self._started += 1
                if self._started == self._count:
                    self._on_ready()
            status = await process.wait()
            del self._lines[process]
        return has_served, status


class Supervised:
    """A server process's end of its line to the supervisor."""

    def __init__(self, descriptor: int) -> None:
        self.is_abandoned = threading.Event()
        self._line = socket.socket(fileno=descriptor)
        self._line.set_inheritable(False)
        threading.Thread(target=self._watch, name="supervisor", daemon=True).start()

    def report_ready(self) -> None:
        with suppress(OSError):
            self._line.send(b".")

    def _watch(self) -> None:
        with suppress(OSError):
            self._line.recv(1)
        self.is_abandoned.set()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(LAST_WORDS_S)
        os.kill(os.getpid(), signal.SIGKILL)
