"""What a load balancer or an orchestrator asks. It needs no key, and any Host will do."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import Error, connection
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from sandbox.executor import Executor
from tenants.database import in_thread
from tenants.tasks import spawn

FRESH_S = 1  # however often it is asked, the database is asked no more often than this
DATABASE_WAIT_S = 2

_HEADERS = {"Cache-Control": "no-store"}


class Health:
    def __init__(self, executor: Executor, leaving: asyncio.Event) -> None:
        self._link = executor.link
        self._leaving = leaving
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="health")  # busy threads are no sign of ill health
        self._probe: asyncio.Task[bool] | None = None
        self._probed_at = 0.0

    async def live(self, scope: Scope, receive: Receive, send: Send) -> None:
        await JSONResponse({"status": "alive"}, headers=_HEADERS)(scope, receive, send)

    async def ready(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._leaving.is_set():
            report = {"status": "stopping"}
        else:
            report = {"status": "ready" if await self._has_database() else "no database"}
        if self._link:  # it does not decide: every node would be taken out at once, and each can serve without it
            report["redis"] = "up" if self._link.is_up else "down"
        await JSONResponse(report, 200 if report["status"] == "ready" else 503, _HEADERS)(scope, receive, send)

    async def _has_database(self) -> bool:
        if self._probe is None or (self._probe.done() and time.monotonic() - self._probed_at > FRESH_S):
            self._probe, self._probed_at = spawn(in_thread(_database_answers, self._thread)()), time.monotonic()
        probe = self._probe
        await asyncio.wait([probe], timeout=max(0, self._probed_at + DATABASE_WAIT_S - time.monotonic()))
        return probe.done() and probe.result()


def _database_answers() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return False
    return True
