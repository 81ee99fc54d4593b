"""Which execution the running code works for, and its spans if traces are on. Logs and outbound requests read it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from django.conf import settings

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from tenants.otlp import Tracer


class Work(NamedTuple):
    tenant: str
    execution: str = ""  # its id, as hex
    span: "Span | None" = None

    def names(self) -> dict[str, str]:
        return {"tenant": self.tenant} | ({"execution": str(uuid.UUID(self.execution))} if self.execution else {})


current: ContextVar[Work | None] = ContextVar("work", default=None)
tracer: "Tracer | None" = None


@asynccontextmanager
async def exporting() -> AsyncIterator[None]:
    global tracer
    if not settings.CODEMODE_TRACES:
        yield
        return
    from tenants.otlp import Tracer  # only those who want traces pay for the SDK

    tracer = Tracer()
    try:
        yield
    finally:
        await asyncio.to_thread(tracer.close)


def with_traceparent(headers: Mapping[str, str]) -> Mapping[str, str]:
    if tracer and (work := current.get()) and work.span:
        return {**headers, "traceparent": tracer.traceparent(work.span)}
    return headers
