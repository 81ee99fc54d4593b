"""Deletes history that is older than its tenant keeps."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta

from django.db import DatabaseError, transaction
from django.utils import timezone

from sandbox.audit.rows import first_id_at
from sandbox.models import Call, Execution, Tally
from tenants.database import in_thread
from tenants.models import Tenant
from tenants.scoping import tenant_scope

INTERVAL_S = 600
BATCH = 200


async def prune_forever() -> None:
    while True:
        with suppress(DatabaseError):  # the audit writer reports it
            await prune()
        await asyncio.sleep(INTERVAL_S)


async def prune() -> None:
    for tenant_id, days in await in_thread(_retentions)():
        await _prune_tenant(tenant_id, days)


def _retentions() -> list[tuple[int, int]]:
    return [(pk, days) for pk, days in Tenant.objects.values_list("pk", "retention_days") if days]


async def _prune_tenant(tenant_id: int, days: int) -> None:
    while True:
        began = time.monotonic()
        if not await in_thread(_prune_batch)(tenant_id, days):
            return
        await asyncio.sleep(4 * (time.monotonic() - began))  # writers have the database most of the time


def _prune_batch(tenant_id: int, days: int) -> bool:
    cutoff = timezone.now() - timedelta(days=days)
    with tenant_scope(tenant_id), transaction.atomic():
        old = Execution.objects.filter(pk__lt=first_id_at(cutoff), continuation=None)  # a resume may yet ask
        finished = old.exclude(status__in=(Execution.Status.RUNNING, Execution.Status.PAUSED))
        executions = list(finished.order_by("pk").values_list("pk", flat=True)[:BATCH])
        # One execution can have thousands of calls.
        calls = list(Call._base_manager.filter(execution__in=executions).values_list("pk", flat=True)[: 4 * BATCH])
        Call._base_manager.filter(pk__in=calls).delete()
        if len(calls) < 4 * BATCH:
            Execution._base_manager.filter(pk__in=executions).only("pk").delete()
        if not executions:
            Tally.objects.filter(hour__lt=cutoff - timedelta(hours=1)).delete()
        return bool(executions)
