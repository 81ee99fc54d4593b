"""Clients before 2026-07-28 cancel by a request of its own, which may reach any node."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import anyio

from tenants.callers import Caller
from tenants.tasks import spawn

if TYPE_CHECKING:
    from sandbox.cluster.link import Link

MAX_SHARED_ID_CHARS = 256  # every node hears the id, and megabytes of them would cut its link to Redis

_Request = tuple[Any, ...]  # its tenant, caller and id


class Cancellations:
    """Clients that share a key may also share an id, so a notice counts only if it fits exactly one request."""

    def __init__(self, link: "Link | None") -> None:
        self._link = link
        self._running: dict[_Request, list[anyio.CancelScope]] = {}
        if link:
            link.answerers |= {"count": self._count, "cancel": self._cancel_here}

    @contextmanager
    def cancellable(self, caller: Caller, request_id: object) -> Iterator[anyio.CancelScope]:
        request = (caller.tenant_id, caller.id, request_id)
        scopes = self._running.setdefault(request, [])
        with anyio.CancelScope() as scope:
            scopes.append(scope)
            try:
                yield scope
            finally:
                scopes.remove(scope)
                if not scopes:
                    del self._running[request]

    async def cancel(self, caller: Caller, request_id: object) -> None:
        request = (caller.tenant_id, caller.id, request_id)
        if self._link and len(str(request_id)) <= MAX_SHARED_ID_CHARS:
            # In a task that outlasts the notice's own request.
            spawn(self._cancel_anywhere(self._link, request, list(self._running.get(request, []))))
        else:
            await self._cancel_here(request)

    async def _cancel_anywhere(self, link: "Link", request: _Request, here: list[anyio.CancelScope]) -> None:
        counts = await link.ask("count", request) | {link.node: len(here)}
        if sum(count or 0 for count in counts.values()) != 1:
            return
        if here:
            here[0].cancel()
        else:
            await link.ask("cancel", request, next(node for node, count in counts.items() if count))

    async def _count(self, request: _Request) -> int:
        return len(self._running.get(tuple(request), []))

    async def _cancel_here(self, request: _Request) -> None:
        scopes = self._running.get(tuple(request), [])
        if len(scopes) == 1:
            scopes[0].cancel()
