"""Keeps catalogs up to date: on demand, on a source's own notice, and on a schedule."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from django.core.exceptions import ValidationError
from django.db import DatabaseError, transaction
from django.utils import timezone

from tenants.database import in_thread
from tenants.encryption import DecryptionError
from tenants.models import Source
from tenants.scoping import every_tenant, tenant_scope
from tenants.sources.base import CallError, Listing, unavailable
from tenants.sources.config import SourceSpec
from tenants.sources.connection import Connection
from tenants.sync import ToolChanges, fetch_tools, fetch_tools_once, next_sync, store_failure, store_tools
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

SCHEDULE_POLL_S = 10
MAX_SCHEDULED_AT_ONCE = 8
PAUSE_AFTER_NOTICE_S = 1  # a source that sends notices without end is still synced no faster than this

FindConnection = Callable[[SourceSpec], Connection | None]


async def sync_source(tenant_id: int, name: str, find: FindConnection = lambda spec: None) -> ToolChanges | CallError:
    """Sync one source now, over its open connection if `find` has one. A failure is also stored as its problem."""
    with tenant_scope(tenant_id):
        loaded = await in_thread(_load)(name)
        if isinstance(loaded, CallError):
            return loaded
        spec, document = loaded
        connection = find(spec)
        answer = await (fetch_tools(connection, document) if connection else fetch_tools_once(spec, document))
        return await in_thread(_store)(spec, document, answer)


def _load(name: str) -> tuple[SourceSpec, bytes | None] | CallError:
    source = Source.objects.filter(name=name, enabled=True).select_related("tenant").first()
    if source is None:
        return unavailable(name, "it is disabled or does not exist")
    try:
        return source.spec(), source.document()
    except DecryptionError as error:
        failure = unavailable(name, str(error))
        store_failure(source, failure)
        return failure


def _store(spec: SourceSpec, document: bytes | None, answer: Listing | CallError) -> ToolChanges | CallError:
    with transaction.atomic():
        source = Source.objects.select_for_update().filter(name=spec.name).first()
        if source is None or _load(spec.name) != (spec, document):
            return unavailable(spec.name, "its settings changed during the sync")
        if isinstance(answer, Listing):
            try:
                with transaction.atomic():
                    return store_tools(source, answer)
            except ValidationError as error:
                answer = CallError("too_large", error.messages[0])
        store_failure(source, answer)
        return answer


class Resyncer:
    """Syncs in the background of a server."""

    def __init__(self, find: FindConnection) -> None:
        self._find = find
        self._running: dict[tuple[int, str], asyncio.Task[None]] = {}
        self._wanted: set[tuple[int, str]] = set()
        self._schedule = spawn(self._follow_schedule())

    def request(self, tenant_id: int, name: str) -> None:
        self._wanted.add((tenant_id, name))
        if (tenant_id, name) not in self._running:
            self._running[tenant_id, name] = spawn(self._sync_while_wanted((tenant_id, name)))

    async def close(self) -> None:
        tasks = [self._schedule, *self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def _sync_while_wanted(self, source: tuple[int, str]) -> None:
        try:
            while source in self._wanted:
                self._wanted.remove(source)
                if isinstance(failure := await sync_source(*source, self._find), CallError):
                    logger.warning("A sync of tenant %s failed. %s", source[0], failure.message)
                await asyncio.sleep(PAUSE_AFTER_NOTICE_S)
        finally:
            del self._running[source]

    async def _follow_schedule(self) -> None:
        claimed: list[tuple[int, str]] = []
        while True:
            with suppress(DatabaseError):
                claimed = await in_thread(_claim_due)(max(0, MAX_SCHEDULED_AT_ONCE - len(self._running)))
                for source in claimed:
                    self.request(*source)
            await asyncio.sleep(1 if claimed else SCHEDULE_POLL_S)


def _claim_due(most: int) -> list[tuple[int, str]]:
    """Moving a source's next time on claims it, so that one node alone syncs it."""
    with every_tenant():  # the schedule is the node's
        due = Source.objects.filter(enabled=True, sync_due_at__lte=timezone.now()).order_by("sync_due_at")[:most]
        return [
            (source.tenant_id, source.name)
            for source in due
            if Source.objects.filter(pk=source.pk, sync_due_at=source.sync_due_at).update(sync_due_at=next_sync(source))
        ]
