"""Reads a byte stream as lines, or as server-sent events."""

from collections.abc import AsyncIterator

from tenants.sources.base import result_too_large
from tenants.sources.mcp.messages import MAX_MESSAGE_BYTES


async def read_events(stream: AsyncIterator[bytes]) -> AsyncIterator[tuple[bytes, bytes]]:
    """Each event's name and data. Events without data, such as keep-alives, are passed over."""
    name, data, size = b"", [], 0
    async for line in read_lines(stream):
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
            if (size := size + len(line)) > MAX_MESSAGE_BYTES:
                raise result_too_large()
        elif field == b"event":
            name = value.strip()
        elif not line:
            if any(data):
                yield name or b"message", b"\n".join(data)
            name, data, size = b"", [], 0


async def read_lines(stream: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """aiohttp's own line reader takes quadratic time over a long line, and one line can hold a whole result."""
    unfinished = bytearray()
    async for chunk in stream:
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            yield bytes(unfinished + ending).removesuffix(b"\r")
            unfinished.clear()
        unfinished += rest
        if len(unfinished) > MAX_MESSAGE_BYTES:
            raise result_too_large()
