"""Tells an open page that the latest executions have changed. It reads the database, so any node can serve it."""

import asyncio
import uuid
from contextlib import suppress

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.db import DatabaseError

from codemode_platform.console.activity.history import PAGE_SIZE
from codemode_platform.console.sessions import caller_for_cookies
from sandbox.history import readable
from sandbox.models import Execution
from tenants.database import in_thread
from tenants.scoping import tenant_scope
from tenants.tasks import spawn

POLL_INTERVAL_S = 1
ACCESS_ENDED = 4403  # as a close code, on which the page does not connect again


class LiveExecutions(AsyncJsonWebsocketConsumer):
    """Sends {"newest": an id or null} at once and on each change. The page then fetches its rows over HTTP."""

    _watching: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if self._is_from_our_page() and await in_thread(self._latest)() is not None:
            await self.accept()
            self._watching = spawn(self._watch())
        else:
            await self.close()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """A page has nothing to say."""

    async def disconnect(self, code: int) -> None:
        if self._watching:
            self._watching.cancel()

    def _is_from_our_page(self) -> bool:
        """Channels' own check ignores the port, and pages on other ports of a host share its cookies."""
        headers = {name: value.decode("latin-1").lower() for name, value in self.scope["headers"]}
        return headers.get(b"origin") in (settings.CODEMODE_PUBLIC_URL, f"http://{headers.get(b'host')}")

    async def _watch(self) -> None:
        told = None
        while True:
            with suppress(DatabaseError):
                latest = await in_thread(self._latest)()
                if latest is None:
                    await self.close(ACCESS_ENDED)
                    return
                if latest != told:
                    told = latest
                    await self.send_json({"newest": str(latest[0][0]) if latest else None})
            await asyncio.sleep(POLL_INTERVAL_S)

    def _latest(self) -> list[tuple[uuid.UUID, str]] | None:
        """None without access. The session is read afresh, so that signing out or losing a role counts at once."""
        caller = caller_for_cookies(self.scope["cookies"], self.scope["url_route"]["kwargs"]["tenant"])
        if caller is None:
            return None
        with tenant_scope(caller.tenant_id):
            return list(readable(caller, Execution).order_by("-pk").values_list("pk", "status")[:PAGE_SIZE])
