"""Settles the rows that a dead process left open."""

import asyncio
import logging
import os
import socket
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from django.db import Error as DatabaseFailure
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce, Now

from sandbox.audit.trail import ENDED_FIRST
from sandbox.models import Call, Execution, Process
from tenants.database import concurrent_transaction, in_thread
from tenants.scoping import every_tenant
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

HEARTBEAT_S = 2
DEAD_AFTER = timedelta(seconds=12)
OUTAGE = timedelta(seconds=6)  # between two beats


class Lease:
    """Shows that this process is alive, and recovers after those that are not.

    Nobody can beat while the database is down. So a process takes another for dead only after a silence throughout
    which its own beats arrived. Times are the database's, so that nodes need not agree on theirs.
    """

    def __init__(self) -> None:
        self.process_id = uuid.uuid4().hex
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="lease")  # no other work can make a beat late
        self._unbroken: tuple[datetime, datetime] | None = None  # the first and last of the latest run of beats

    async def start(self) -> None:
        await in_thread(self._beat, self._thread)()
        await self._try(in_thread(self._recover))
        self._tasks = [
            spawn(self._repeat(in_thread(self._beat, self._thread))),
            spawn(self._repeat(in_thread(self._recover))),
        ]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._try(in_thread(self._leave, self._thread))
        self._thread.shutdown(wait=False)

    async def _repeat(self, work: Callable[[], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            await self._try(work)

    async def _try(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except DatabaseFailure as error:
            logger.warning("The leases of processes cannot be kept up: %s", error)

    def _beat(self) -> None:
        own = Process.objects.filter(pk=self.process_id)
        if not own.update(seen_at=Now()):
            Process.objects.create(pk=self.process_id, host=socket.gethostname(), pid=os.getpid(), seen_at=Now())
        if now := own.values_list("seen_at", flat=True).first():
            first, last = self._unbroken or (now, now)
            self._unbroken = (first if now - last < OUTAGE else now, now)

    def _recover(self) -> None:
        with concurrent_transaction():
            if self._unbroken and (silent_since := self._unbroken[1] - DEAD_AFTER) >= self._unbroken[0]:
                Process.objects.filter(seen_at__lt=silent_since).delete()
            _settle_orphans()

    def _leave(self) -> None:
        with concurrent_transaction():
            Process.objects.filter(pk=self.process_id).delete()
            _settle_orphans()


def _settle_orphans() -> None:
    alive = Process.objects.values("pk")
    with every_tenant():  # a process serves them all
        calls = Call.objects.filter(status=Call.Status.STARTED).exclude(execution__process__in=alive)
        calls.update(status=Call.Status.UNKNOWN)
        executions = Execution.objects.filter(status=Execution.Status.RUNNING).exclude(process__in=alive)
        held = Call.objects.filter(status=Call.Status.PENDING, execution__in=executions)
        held.update(status=Call.Status.ERROR, error_code=ENDED_FIRST.code, error_message=ENDED_FIRST.message)
        last_seq = Call.objects.filter(execution=OuterRef("pk")).order_by("-seq").values("seq")[:1]
        executions.update(status=Execution.Status.INTERRUPTED, call_count=Coalesce(Subquery(last_seq), 0))
