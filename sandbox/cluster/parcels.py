"""Data that one node leaves in Redis for another, which can take it only once.

Publishing it would be simpler. But Redis cuts off a subscriber that falls 32 MB behind, and what has been published can
be heard twice and cannot be called back.
"""

import asyncio
import uuid
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TypeVar

import msgspec

from sandbox.cluster.link import Link
from tenants.encryption import decrypt, encrypt

Content = TypeVar("Content")

KEPT_S = 30  # in case its sender cannot withdraw it
LARGE_BYTES = 64 * 2**10


class Parcel(msgspec.Struct):
    key: str
    size: int


class Parcels:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._large = asyncio.Lock()

    async def leave(self, content: object, size: int) -> Parcel | None:
        """None if Redis failed."""
        link = self._link
        parcel = Parcel(f"{link.prefix}:parcel:{uuid.uuid4().hex}", size)
        async with self._turn(parcel):
            sealed = encrypt(content)
            return parcel if await link.attempt(lambda: link.redis.set(parcel.key, sealed, ex=KEPT_S)) else None

    async def take(self, parcel: Parcel, shape: type[Content]) -> Content | None:
        """None if it is gone, or if Redis failed."""
        get_and_delete = self._link.redis.pipeline()  # one transaction, as GETDEL needs Redis 6.2
        get_and_delete.get(parcel.key)
        get_and_delete.delete(parcel.key)
        async with self._turn(parcel):
            sealed, _ = await self._link.attempt(get_and_delete.execute) or (None, 0)
            return decrypt(sealed, shape) if sealed else None

    async def withdraw(self, parcel: Parcel) -> bool:
        """Whether it is certain that nobody took it, or will."""
        return bool(await self._link.attempt(lambda: self._link.redis.delete(parcel.key)))

    def _turn(self, parcel: Parcel) -> AbstractAsyncContextManager[None]:
        """Large ones move one at a time: together they would make other commands time out, as if Redis were down."""
        return self._large if parcel.size > LARGE_BYTES else nullcontext()
