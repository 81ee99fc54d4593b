"""An execution's calls on a time axis, a page at a time."""

import uuid
from typing import Any, NamedTuple

from django.utils import timezone

from codemode_platform.console.activity.history import CALLS_PER_PAGE, call_rows
from sandbox.history import calls_of
from sandbox.models import Call, Execution


class Waterfall(NamedTuple):
    calls: list[dict[str, Any]]  # each with its bar's `left` and `width`, in percent
    start_ms: float
    end_ms: float
    next_call: uuid.UUID | None


def waterfall(execution: Execution, first_call: uuid.UUID | None, only_problems: bool) -> Waterfall:
    rows = calls_of(execution).filter(pk__gte=first_call or execution.pk).order_by("pk")
    if only_problems:
        rows = rows.exclude(status__in=(Call.Status.OK, Call.Status.STARTED))
    calls = list(call_rows(rows)[: CALLS_PER_PAGE + 1])
    next_call = calls.pop()["id"] if len(calls) > CALLS_PER_PAGE else None

    now_ms = (timezone.now() - execution.started_at).total_seconds() * 1000
    for call in calls:
        call["start_ms"] = (call["started_at"] - execution.started_at).total_seconds() * 1000
        is_open = call["status"] in (Call.Status.STARTED, Call.Status.PENDING)
        call["end_ms"] = now_ms if is_open else call["start_ms"] + (call["duration_ms"] or 0)

    # A page of a long execution is stretched over the whole width.
    start_ms = calls[0]["start_ms"] if calls and first_call else 0
    last_ms = now_ms if execution.status == Execution.Status.RUNNING else execution.duration_ms or 0
    end_ms = max([start_ms + 0.1, 0 if next_call else last_ms, *(call["end_ms"] for call in calls)])
    for call in calls:
        call["left"] = 100 * (call["start_ms"] - start_ms) / (end_ms - start_ms)
        call["width"] = 100 * (call["end_ms"] - call["start_ms"]) / (end_ms - start_ms)
    return Waterfall(calls, start_ms, end_ms, next_call)
