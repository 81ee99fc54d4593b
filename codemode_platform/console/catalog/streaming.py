"""Answers a slow POST as JSON Lines: its progress, then one Report. No other node need know of the work."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import StreamingHttpResponse

from tenants.database import in_thread
from tenants.progress import reported_to
from tenants.scoping import tenant_scope
from tenants.services.fields import by_field
from tenants.tasks import spawn

LINE_EVERY_S = 0.2


class Progress(msgspec.Struct):
    step: str
    done: int = 0
    total: int = 0  # 0 if it is not known


class Report(msgspec.Struct):
    title: str
    lines: list[str] = []
    warnings: list[str] = []
    problems: dict[str, list[str]] = {}  # by field
    next: str = ""  # the page to show it on, if not this one


def streamed(tenant_id: int, work: Callable[[], Report], failure: str) -> StreamingHttpResponse:
    """`failure` is the report's title if the work is refused."""
    progress = Progress("Connecting")

    def note(step: str, done: int, total: int) -> None:
        nonlocal progress
        progress = Progress(step, done, total) if done < total else Progress("Finishing")

    def run() -> Report:
        try:
            with tenant_scope(tenant_id), reported_to(note):
                return work()
        except ValidationError as error:
            return Report(failure, problems=by_field(error))
        except PermissionDenied as error:
            return Report(failure, problems=by_field(ValidationError(str(error))))

    async def lines() -> AsyncIterator[bytes]:
        # A thread of its own: the work goes on if the browser leaves, and a slow source holds up nobody else.
        thread = ThreadPoolExecutor(1, thread_name_prefix="source")
        task = spawn(in_thread(run, thread)())
        task.add_done_callback(lambda _: thread.shutdown(wait=False))
        while not task.done():
            yield msgspec.json.encode(progress) + b"\n"
            await asyncio.wait([task], timeout=LINE_EVERY_S)
        yield msgspec.json.encode(task.result()) + b"\n"

    return StreamingHttpResponse(lines(), content_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})
