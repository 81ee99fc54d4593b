"""Background tasks that nobody awaits."""

import asyncio
import logging
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_running: set[asyncio.Task[Any]] = set()  # the event loop keeps only weak references


def spawn(work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
    """Start `work` outside the current request, whose tenant scope it must not inherit, and log its failure."""
    task = asyncio.create_task(work, context=Context())
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logger.error("A background task failed", exc_info=error)
