"""Tools for the benchmarks."""

import asyncio

from tenants.toolset import Toolset

toolset = Toolset()
_gate = asyncio.Event()
_waiting: set[object] = set()


@toolset.tool(effect="read")
async def wait() -> None:
    _waiting.add(object())
    await _gate.wait()


@toolset.tool(effect="read")
async def count_waiting() -> int:
    return len(_waiting)


@toolset.tool(effect="read")
async def release() -> None:
    _gate.set()


@toolset.tool(effect="read")
async def echo(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    return rows
