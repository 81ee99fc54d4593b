"""A tenant's figures over a span of time, from the hourly tallies."""

import math
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import TypedDict

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from sandbox.audit.tally import bucket_ceiling_ms
from sandbox.models import Execution, Tally
from tenants.callers import Caller, Power

MAX_HOURS = 24 * 90
MAX_HOURLY_HOURS = 72
TOP_TOOLS = 10


class Point(TypedDict):
    start: datetime
    executions: int
    failed: int
    median_ms: float | None  # latencies are rounded up, by at most a fifth
    p95_ms: float | None


class ToolUse(TypedDict):
    tool: str  # empty for calls that named no tool, or whose arguments could not be read
    calls: int
    failed: int
    refused: int
    mean_ms: float


class Statistics(TypedDict):
    total: Point
    series: list[Point]  # by the hour, or past three days by the day
    errors: dict[str, int]  # by code, commonest first
    calls: int
    refused_calls: int
    top_tools: list[ToolUse]
    most_refused: list[ToolUse]
    running: int


def statistics(caller: Caller, hours: int) -> Statistics:
    caller.require(Power.AUDIT, "read statistics")
    step = timedelta(hours=1 if hours <= MAX_HOURLY_HOURS else 24)
    steps = math.ceil(timedelta(hours=min(hours, MAX_HOURS)) / step)
    now = timezone.now().replace(minute=0, second=0, microsecond=0)
    first = (now if step < timedelta(days=1) else now.replace(hour=0)) - (steps - 1) * step

    outcomes: defaultdict[int, Counter[str]] = defaultdict(Counter)
    buckets: defaultdict[int, Counter[int]] = defaultdict(Counter)
    # A query a step: on SQLite, grouping by day would call Python for every row.
    for index in range(steps):
        start = first + index * step
        cells = Tally.objects.filter(kind="execution", hour__gte=start, hour__lt=start + step)
        for outcome, bucket, count in cells.values_list("outcome", "bucket").annotate(Sum("count")):
            outcomes[index][outcome] += count
            buckets[index][bucket] += count
    all_outcomes = sum(outcomes.values(), Counter[str]())
    tools = _tool_uses(Tally.objects.filter(kind="call", hour__gte=first))
    return {
        "total": _point(first, all_outcomes, sum(buckets.values(), Counter[int]())),
        "series": [_point(first + index * step, outcomes[index], buckets[index]) for index in range(steps)],
        "errors": {code: count for code, count in all_outcomes.most_common() if code != Execution.Status.SUCCEEDED},
        "calls": sum(use["calls"] for use in tools),
        "refused_calls": sum(use["refused"] for use in tools),
        "top_tools": [use for use in tools if use["tool"]][:TOP_TOOLS],
        "most_refused": sorted((use for use in tools if use["refused"]), key=lambda use: -use["refused"])[:TOP_TOOLS],
        "running": Execution.objects.filter(status=Execution.Status.RUNNING).count(),
    }


def _tool_uses(tallies: QuerySet[Tally]) -> list[ToolUse]:
    sums = tallies.values("tool").annotate(
        calls=Sum("count"),
        failed=Sum("count", filter=Q(outcome__in=("error", "unknown")), default=0),
        refused=Sum("count", filter=Q(outcome__in=("denied", "invalid")), default=0),
        all_ms=Sum("total_ms"),
    )
    rows = sums.order_by("-calls").values_list("tool", "calls", "failed", "refused", "all_ms")
    return [
        {"tool": tool, "calls": calls, "failed": failed, "refused": refused, "mean_ms": round(all_ms / calls, 2)}
        for tool, calls, failed, refused, all_ms in rows
    ]


def _point(start: datetime, outcomes: Counter[str], buckets: Counter[int]) -> Point:
    return {
        "start": start,
        "executions": outcomes.total(),
        "failed": outcomes.total() - outcomes[Execution.Status.SUCCEEDED],
        "median_ms": _quantile(buckets, 0.5),
        "p95_ms": _quantile(buckets, 0.95),
    }


def _quantile(buckets: Counter[int], share: float) -> float | None:
    left = share * buckets.total()
    for bucket, count in sorted(buckets.items()):
        if (left := left - count) <= 0:
            return round(bucket_ceiling_ms(bucket), 1)
    return None
