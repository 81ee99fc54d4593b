"""An execution's calls on a time axis, a page at a time. The axis leaves out waits for an approval."""

import uuid
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from codemode_platform.console.activity.history import CALLS_PER_PAGE, call_rows
from sandbox.history import calls_of
from sandbox.models import Approval, Call, Execution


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

    pauses, now_ms = _pauses(execution)
    for call in calls:
        skipped_ms = sum(length for seq, length in pauses.items() if seq <= call["seq"])
        call["start_ms"] = _ms_into(execution, call["started_at"]) - skipped_ms
        call["follows_pause"] = call["seq"] in pauses
        is_open = call["status"] in (Call.Status.STARTED, Call.Status.PENDING)
        call["end_ms"] = max(now_ms, call["start_ms"]) if is_open else call["start_ms"] + (call["duration_ms"] or 0)

    # A page of a long execution is stretched over the whole width.
    start_ms = calls[0]["start_ms"] if calls and first_call else 0
    last_ms = now_ms if execution.status == Execution.Status.RUNNING else execution.duration_ms or 0
    end_ms = max([start_ms + 0.1, 0 if next_call else last_ms, *(call["end_ms"] for call in calls)])
    for call in calls:
        call["left"] = 100 * (call["start_ms"] - start_ms) / (end_ms - start_ms)
        call["width"] = 100 * (call["end_ms"] - call["start_ms"]) / (end_ms - start_ms)
    return Waterfall(calls, start_ms, end_ms, next_call)


def _ms_into(execution: Execution, moment: datetime) -> float:
    return (moment - execution.started_at).total_seconds() * 1000


def _pauses(execution: Execution) -> tuple[dict[int, float], float]:
    """The length of each pause, by the first call after it, and the present on the axis.

    The moment of a resume is not recorded, so that call is taken to start as the first of the held calls ends.
    """
    requested = dict(Approval._base_manager.filter(execution=execution).values_list("seq", "requested_at"))
    calls = calls_of(execution).order_by("seq").values_list("seq", "started_at", "duration_ms") if requested else ()
    pauses: dict[int, float] = {}
    skipped_ms = 0.0
    paused_at: datetime | None = None
    held_ends_ms: list[float] = []
    for seq, started_at, duration_ms in calls:
        if paused_at and started_at > paused_at:
            pauses[seq] = max(0, _ms_into(execution, started_at) - skipped_ms - min(held_ends_ms))
            skipped_ms += pauses[seq]
            paused_at, held_ends_ms = None, []
        if seq in requested:
            paused_at = requested[seq]
            held_ends_ms.append(_ms_into(execution, started_at) - skipped_ms + (duration_ms or 0))
    return pauses, (execution.duration_ms or 0) if paused_at else _ms_into(execution, timezone.now()) - skipped_ms
