"""Settles the rows that a dead process left open."""

import asyncio
import logging
import os
import socket
import uuid
from collections.abc import Callable
from datetime import timedelta

from django.db import DatabaseError, transaction
from django.db.models import OuterRef, Subquery
from django.db.models.functions import Coalesce, Now

from sandbox.models import Call, Execution, Process
from tenants.database import in_thread
from tenants.scoping import every_tenant
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

HEARTBEAT_S = 2
DEAD_AFTER = timedelta(seconds=12)


class Lease:
    """Shows that this process is alive, and recovers after those that are not."""

    def __init__(self) -> None:
        self.process_id = uuid.uuid4().hex

    async def start(self) -> None:
        await in_thread(self._beat)()
        self._beating = spawn(self._beat_forever())

    async def close(self) -> None:
        self._beating.cancel()
        await self._try(self._leave)

    async def _beat_forever(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            await self._try(self._beat)

    async def _try(self, work: Callable[[], None]) -> None:
        try:
            await in_thread(work)()
        except DatabaseError as error:
            logger.warning("This process cannot renew or end its lease: %s", error)

    def _beat(self) -> None:
        # Times are the database's, so that nodes need not agree on theirs.
        with transaction.atomic():
            if not Process.objects.filter(pk=self.process_id).update(seen_at=Now()):
                Process.objects.create(pk=self.process_id, host=socket.gethostname(), pid=os.getpid(), seen_at=Now())
            Process.objects.filter(seen_at__lt=Now() - DEAD_AFTER).delete()
            _settle_orphans()

    def _leave(self) -> None:
        with transaction.atomic():
            Process.objects.filter(pk=self.process_id).delete()
            _settle_orphans()


def _settle_orphans() -> None:
    alive = Process.objects.values("pk")
    with every_tenant():  # a process serves them all
        calls = Call.objects.filter(status=Call.Status.STARTED).exclude(execution__process__in=alive)
        calls.update(status=Call.Status.UNKNOWN)
        executions = Execution.objects.filter(status=Execution.Status.RUNNING).exclude(process__in=alive)
        held = Call.objects.filter(status=Call.Status.PENDING, execution__in=executions)
        held.update(status=Call.Status.ERROR, error_code="cancelled", error_message="The execution ended first.")
        last_seq = Call.objects.filter(execution=OuterRef("pk")).order_by("-seq").values("seq")[:1]
        executions.update(status=Execution.Status.INTERRUPTED, call_count=Coalesce(Subquery(last_seq), 0))
