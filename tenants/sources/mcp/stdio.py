"""The stdio transport: a process of this source's own, which sees none of the server's environment."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import msgspec

from tenants.sources.base import CallError, unavailable
from tenants.sources.mcp.events import read_lines
from tenants.sources.mcp.transport import SessionLost, SharedStreamTransport
from tenants.tasks import spawn

INHERITED_VARIABLES = ("PATH", "HOME", "LANG", "TMPDIR")
EXIT_WAIT_S = 1
SAYING = ", saying: "
KEPT_STDERR_BYTES = 600


class StdioTransport(SharedStreamTransport):
    def __init__(self, source: str, process: asyncio.subprocess.Process) -> None:
        super().__init__(source)
        self._process = process
        self._stderr = b""
        self._supervising = spawn(self._supervise())

    @classmethod
    async def start(cls, source: str, command: Sequence[str], env: Mapping[str, str], cwd: str | None) -> Self:
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        pipe = asyncio.subprocess.PIPE
        try:
            # A session of its own lets one signal reach all that it starts, and keeps Ctrl-C from reaching it early.
            process = await asyncio.create_subprocess_exec(
                *command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=inherited | dict(env),
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            reason = f"{command[0]} cannot be started: {error.strerror}"
            if cwd and not os.path.isdir(cwd):
                reason = f"its cwd {cwd} is not a folder"
            elif " " in command[0].strip():
                reason += ". Give the program apart from its arguments"
            raise unavailable(source, reason) from None
        return cls(source, process)

    async def notify(self, message: Mapping[str, Any], headers: Mapping[str, str]) -> None:
        stdin = self._process.stdin
        assert stdin
        if stdin.is_closing() or self._process.returncode is not None:
            await asyncio.shield(self._supervising)
            raise SessionLost if self.is_open else unavailable(self.source, self._last_words())
        stdin.write(msgspec.json.encode(message) + b"\n")
        with suppress(ConnectionError):  # the supervisor tells every request that the process has ended
            await stdin.drain()

    async def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        for stronger in (signal.SIGTERM, signal.SIGKILL):
            if not (await asyncio.wait([self._supervising], timeout=EXIT_WAIT_S))[0]:
                self._signal(stronger)

    async def _supervise(self) -> None:
        assert self._process.stdout
        keeping = asyncio.create_task(self._keep_stderr())
        reading = asyncio.create_task(self._read_messages())
        exiting = asyncio.create_task(self._process.wait())
        await asyncio.wait([reading, exiting], return_when=asyncio.FIRST_COMPLETED)
        self.is_spent = True
        await asyncio.wait([reading, exiting, keeping], timeout=0.1)  # its last output may still be on the way
        self._signal(signal.SIGKILL)
        keeping.cancel()
        reading.cancel()
        self._end(self._last_words())

    async def _read_messages(self) -> None:
        with suppress(CallError):  # a line too long to take leaves no way to go on
            async for line in read_lines(_chunks(self._process.stdout)):
                self._take(line)

    async def _keep_stderr(self) -> None:
        async for chunk in _chunks(self._process.stderr):
            self._stderr = (self._stderr + chunk)[-KEPT_STDERR_BYTES:]

    def _last_words(self) -> str:
        """Only a failure to start is explained by its output: later, that may hold other callers' data."""
        said = "" if self.is_open else " ".join(self._stderr.decode(errors="replace").split())
        return f"its process ended with status {self._process.returncode}" + (f"{SAYING}{said}" if said else "")

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


async def _chunks(stream: asyncio.StreamReader | None) -> AsyncIterator[bytes]:
    while stream and (chunk := await stream.read(2**18)):
        yield chunk
