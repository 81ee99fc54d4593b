"""A scratch server on default settings, and a client that is cheap enough to share its cores."""

import asyncio
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.platform import ROOT, Platform, Tenant
from tests.support.processes import descendants

DATA = {"name": "data", "kind": "python", "toolset": "demo_data"}
BENCH = {"name": "bench", "kind": "python", "toolset": "benchmarks.tools:toolset"}
PIPELINE = (ROOT / "examples/sample-batch.js").read_text()
_META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


@contextmanager
def server(**env: str) -> Iterator[Platform]:
    settings = {"PYTHONPATH": str(ROOT), "CODEMODE_EGRESS_ALLOW": "127.0.0.1", **env}
    with tempfile.TemporaryDirectory() as folder, Platform(Path(folder), **settings).serving() as platform:
        yield platform


class Client:
    """One keep-alive connection."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def call(self, tool: str, **arguments: Any) -> dict[str, Any]:
        tenant = self._tenant
        reader, writer = self._streams = self._streams or await asyncio.open_connection(
            "127.0.0.1", tenant.platform.port
        )
        params = {"name": tool, "arguments": arguments, "_meta": _META}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
        head = (
            f"POST /t/{tenant.slug}/mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {tenant.key}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n"
        )
        writer.write(head.encode() + body)
        if length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
            return json.loads(await reader.readexactly(int(length[1])))["result"]
        events = b""
        while chunk := (await reader.readexactly(int(await reader.readline(), 16) + 2))[:-2]:
            events += chunk
        return json.loads(events.rpartition(b"data: ")[2])["result"]

    async def execute(self, script: str) -> str:
        result = await self.call("execute", script=script)
        assert not result["isError"], result
        return result["content"][0]["text"]

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()


def megabytes(pid: int) -> float:
    """The proportional set size: a page that n processes share counts 1/n for each."""
    try:
        return int(re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024 / 1e6
    except (ProcessLookupError, FileNotFoundError, TypeError):
        return 0  # it has just ended


def memory(platform: Platform) -> tuple[float, float]:
    """In MB: the server's, and all of its workers'. Workers hide theirs from all but root."""
    pid = platform.process.pid
    return megabytes(pid), sum(map(megabytes, descendants(pid)))
