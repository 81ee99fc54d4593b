"""Undoes a reply's Content-Encoding. aiohttp's own decoder takes a gzip body that was cut short for a whole one."""

import asyncio
import zlib
from collections.abc import AsyncIterator

import aiohttp

ENCODINGS = ("gzip", "deflate")
MAX_PIECE_BYTES = 256 * 2**10  # however well a body compresses, its reader can stop in time
_PACKED_BYTES = 16 * 2**10  # zlib copies what it leaves unread, at every step


class UnaskedEncoding(aiohttp.ClientPayloadError):
    """Its text is the encoding's name."""


class Decompressed:
    """Reads like the stream that it wraps. Raises aiohttp.ClientPayloadError if that is corrupt or ends early."""

    def __init__(self, packed: aiohttp.StreamReader, encoding: str, *, may_be_empty: bool) -> None:
        self._packed = packed
        self._encoding = encoding
        self._member: zlib._Decompress | None = None  # a body can be several, one after another
        self._unread = b""
        self._may_end = may_be_empty

    async def read(self, max_bytes: int) -> bytes:
        """Empty only at the end."""
        while not (piece := await self._unpack(max_bytes)):
            self._unread = self._unread or await self._packed.read(_PACKED_BYTES)
            if not self._unread:
                if not self._may_end:
                    raise aiohttp.ClientPayloadError
                break
        return piece

    async def readany(self) -> bytes:
        return await self.read(MAX_PIECE_BYTES)

    async def iter_any(self) -> AsyncIterator[bytes]:
        while piece := await self.readany():
            yield piece

    async def _unpack(self, max_bytes: int) -> bytes:
        if self._member and self._unread:
            await asyncio.sleep(0)  # what has already arrived can be seconds of work, and other tenants share the loop
        if self._member is None or self._member.eof:
            if not self._unread:
                return b""
            self._member = zlib.decompressobj(self._window_bits())
        try:
            piece = self._member.decompress(self._unread, max_bytes)
        except zlib.error as error:
            raise aiohttp.ClientPayloadError from error
        self._may_end = self._member.eof
        self._unread = self._member.unused_data if self._member.eof else self._member.unconsumed_tail
        return piece

    def _window_bits(self) -> int:
        if self._encoding == "gzip":
            return 16 + zlib.MAX_WBITS
        if self._encoding != "deflate":
            raise UnaskedEncoding(self._encoding)
        has_header = self._unread[0] & 0xF == zlib.DEFLATED  # some servers leave it out
        return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
