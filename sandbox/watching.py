"""Shows an execution to logs and traces: names, codes and times, and never a payload or an error's text."""

import logging
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

from sandbox.audit.rows import CallRow, ExecutionRow
from tenants import tracing
from tenants.callers import Caller
from tenants.sources.base import CallError
from tenants.tracing import Work

logger = logging.getLogger(__name__)
Result = TypeVar("Result")


class ExecutionWatch:
    """Entered for as long as the execution is carried out in this process."""

    __slots__ = ("_caller", "_row", "_token", "work")

    def __init__(self, caller: Caller, row: ExecutionRow) -> None:
        self._caller = caller
        self._row = row
        self.work = Work(caller.tenant, row.id)

    def __enter__(self) -> None:
        if tracing.tracer:
            request = tracing.current.get()
            attributes = {f"codemode.{name}": value for name, value in self.work.names().items()}
            span = tracing.tracer.begin("execution", "INTERNAL", request.span if request else None, attributes)
            self.work = self.work._replace(span=span)
        self._token = tracing.current.set(self.work)

    def __exit__(self, *_: object) -> None:
        if logger.isEnabledFor(logging.INFO):
            row, facts = self._row, self._facts()
            fields = {**facts, "duration_ms": row.duration_ms, "error": row.error_code or None}
            logger.info("Execution %s", facts["status"], extra={"fields": fields})
        if tracing.tracer and (span := self.work.span):
            span.set_attributes({f"codemode.{name}": value for name, value in self._facts().items()})
            tracing.tracer.end(span, self._row.error_code)
        tracing.current.reset(self._token)

    def call(self, row: CallRow, calling: Awaitable[bytes]) -> Awaitable[bytes]:
        """`calling` is the source's part of a call, in a task of its own."""
        return self._traced(row, calling) if tracing.tracer else calling

    async def _traced(self, row: CallRow, calling: Awaitable[bytes]) -> bytes:
        assert tracing.tracer
        attributes = {"gen_ai.tool.name": row.tool, "codemode.effect": row.effect}
        span = tracing.tracer.begin(f"call {row.tool}", "CLIENT", self.work.span, attributes)
        span.set_attribute("codemode.seq", row.seq)
        tracing.current.set(self.work._replace(span=span))
        problem = ""
        try:
            return await calling
        except BaseException as error:
            problem = error.code if isinstance(error, CallError) else "cancelled"
            raise
        finally:
            tracing.tracer.end(span, problem)

    def _facts(self) -> dict[str, str | int]:
        row = self._row
        status = "paused" if row.status == "running" else row.status  # a pause is stored past this copy of the row
        return {"status": status, "kind": row.kind, "caller": row.caller, "policy": row.policy, "calls": row.call_count}


async def within(work: Work | None, steps: Coroutine[Any, Any, Result]) -> Result:
    """Keeps a background task in the trace of the request that started it."""
    tracing.current.set(work)
    return await steps
