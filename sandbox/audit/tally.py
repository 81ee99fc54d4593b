"""Hourly counts of executions and calls, so that statistics need not read the log itself."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django.db import DatabaseError, connection

from sandbox.audit.rows import CallRow, ExecutionRow
from sandbox.models import Tally
from tenants.database import concurrent_transaction, in_thread
from tenants.tasks import spawn

FLUSH_AFTER_S = 1  # a crash loses this much of the statistics, and nothing of the log
BUCKETS_PER_DOUBLING = 4

Cell = tuple[int, int, str, str, str, int]  # the tenant, the hour, and then as in Tally

_ADD = f"""
    INSERT INTO {Tally._meta.db_table} AS tally (tenant_id, hour, kind, tool, outcome, bucket, count, total_ms)
    VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT (tenant_id, kind, hour, tool, outcome, bucket)
    DO UPDATE SET count = tally.count + excluded.count, total_ms = tally.total_ms + excluded.total_ms"""


def bucket_ceiling_ms(bucket: int) -> float:
    return float(2 ** (bucket / BUCKETS_PER_DOUBLING))


class Tallies:
    def __init__(self) -> None:
        self.on_flush: Callable[[dict[Cell, tuple[int, float]]], None] = lambda cells: None
        self._cells: dict[Cell, tuple[int, float]] = {}
        self._flushing: asyncio.Task[None] | None = None

    def add(self, row: CallRow | ExecutionRow) -> None:
        hour, duration_ms = int(row.started_at // 3600), row.duration_ms or 0
        if isinstance(row, CallRow):
            tool = row.tool if row.effect else ""  # a script can make up names without end
            cell = (row.tenant_id, hour, "call", tool, row.status, 0)
        else:
            bucket = math.ceil(BUCKETS_PER_DOUBLING * math.log2(max(1, duration_ms)))
            cell = (row.tenant_id, hour, "execution", "", row.error_code or row.status, bucket)
        count, total_ms = self._cells.get(cell, (0, 0))
        self._cells[cell] = (count + 1, total_ms + duration_ms)
        if self._flushing is None:
            self._flushing = spawn(self._flush_soon())

    async def close(self) -> None:
        if self._flushing:
            self._flushing.cancel()
        await self.flush()

    async def _flush_soon(self) -> None:
        await asyncio.sleep(FLUSH_AFTER_S)
        self._flushing = None
        await self.flush()

    async def flush(self) -> None:
        cells, self._cells = self._cells, {}
        if cells:
            self.on_flush(cells)
            with suppress(DatabaseError):  # the audit writer reports it
                await in_thread(store_tallies)(cells)


def store_tallies(cells: dict[Cell, tuple[int, float]]) -> None:
    adapt = connection.ops.adapt_datetimefield_value
    rows: list[Any] = [
        (tenant_id, adapt(datetime.fromtimestamp(hour * 3600, UTC)), *rest, *sums)
        for (tenant_id, hour, *rest), sums in sorted(cells.items())  # in one order, so that nodes cannot deadlock
    ]
    with concurrent_transaction(), connection.cursor() as cursor:
        cursor.executemany(_ADD, rows)
