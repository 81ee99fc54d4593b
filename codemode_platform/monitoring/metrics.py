"""Serves /metrics. Executions and calls are taken from the audit's tallies, so they cost the hot path nothing."""

import asyncio
import logging
import math
import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from django.conf import settings
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from codemode_platform.gateway.access import refusals
from codemode_platform.monitoring.exposition import Figures
from codemode_platform.monitoring.ledger import Ledger
from sandbox.audit.tally import BUCKETS_PER_DOUBLING, Cell
from sandbox.executor import Executor
from sandbox.pool.usage import anonymous_bytes
from tenants.callers import bearer_secret
from tenants.tasks import spawn

logger = logging.getLogger(__name__)

PUBLISH_EVERY_S = 1


class Metrics:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._ledger = Ledger(settings.CODEMODE_DATA_DIR / "metrics.sqlite3")
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="metrics")
        self._unpublished: defaultdict[tuple[str, str], float] = defaultdict(float)
        self._cpu_s = 0.0
        self._is_failing = False

    @asynccontextmanager
    async def counting(self) -> AsyncIterator[None]:
        if not settings.CODEMODE_METRICS_TOKEN:
            yield
            return
        tallies = self._executor.audit.tallies
        tallies.on_flush = self._count
        publishing = spawn(self._publish_forever())
        try:
            yield
        finally:
            publishing.cancel()
            await tallies.flush()
            await self._publish({})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._response(scope))(scope, receive, send)

    async def _response(self, scope: Scope) -> Response:
        """Any Host will do, since Prometheus asks each node by its address."""
        if not settings.CODEMODE_METRICS_TOKEN:
            return PlainTextResponse("Metrics are off. The operator can set CODEMODE_METRICS_TOKEN.\n", 404)
        secret = bearer_secret(dict(scope["headers"]).get(b"authorization", b"").decode("latin-1"))
        if not constant_time_compare(secret, settings.CODEMODE_METRICS_TOKEN):
            return PlainTextResponse("Send the metrics token as a bearer token.\n", 401, {"WWW-Authenticate": "Bearer"})
        await self._publish(self._gauges())
        try:
            figures = Figures(*await asyncio.wrap_future(self._thread.submit(self._ledger.read)))
        except sqlite3.Error as error:
            return PlainTextResponse(f"metrics.sqlite3 in the data folder cannot be read: {error}.\n", 503)
        return Response(generate_latest(figures), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def _count(self, cells: Mapping[Cell, tuple[int, float]]) -> None:
        for (_, _, kind, _, outcome, bucket), (count, total_ms) in cells.items():
            self._unpublished[f"{kind}s", outcome] += count
            self._unpublished[f"{kind}_seconds", ""] += total_ms / 1000
            if kind == "execution":
                self._unpublished["execution_doublings", str(math.ceil(bucket / BUCKETS_PER_DOUBLING))] += count

    def _gauges(self) -> dict[str, float]:
        executor = self._executor
        return {
            "processes": 1,
            "executions_running": executor.running,
            "workers": executor.pools.forks.worker_count,
            "workers_busy": executor.pools.running,
            "workers_limit": executor.pools.max_workers,
            "tenants_loaded": executor.registry.loaded_count,
            "audit_failing": executor.audit.is_failing,
            "server_private_memory_bytes": anonymous_bytes(os.getpid()),
        }

    async def _publish_forever(self) -> None:
        while True:
            await self._publish(self._gauges())
            due = time.monotonic() + PUBLISH_EVERY_S
            await asyncio.sleep(PUBLISH_EVERY_S)
            self._unpublished["loop_delay_seconds", ""] += max(0, time.monotonic() - due)

    async def _publish(self, gauges: Mapping[str, float]) -> None:
        counts, self._unpublished = self._unpublished, defaultdict(float)
        earlier_s, self._cpu_s = self._cpu_s, time.process_time()
        counts["server_cpu_seconds", ""] += self._cpu_s - earlier_s
        while refusals:
            status, count = refusals.popitem()
            counts["refused_requests", str(status)] += count
        try:
            # Shielded, or a scraper that hangs up would take these counts with it.
            await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._ledger.add, counts, gauges)))
            self._is_failing = False
        except sqlite3.Error as error:
            for key, value in counts.items():
                self._unpublished[key] += value
            if not self._is_failing:
                logger.warning("metrics.sqlite3 in the data folder cannot be written: %s", error)
            self._is_failing = True
