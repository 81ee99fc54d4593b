"""The span of a `tools/call` request. It is dated back to the arrival, since its parent may be named in the body."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from starlette.types import Scope

from tenants import tracing
from tenants.callers import Caller

_ARRIVED_NS = "codemode.arrived"  # in the ASGI scope
_UNTRACED = nullcontext()


def note_arrival(scope: Scope) -> None:
    if tracing.tracer:
        scope[_ARRIVED_NS] = time.time_ns()


def request_span(
    scope: Scope, meta: Mapping[str, Any] | None, caller: Caller, tool: str
) -> AbstractContextManager[None]:
    """`tool` must be one that exists: a name that the client made up could hold anything."""
    return _span(scope, meta or {}, caller, tool) if tracing.tracer else _UNTRACED


@contextmanager
def _span(scope: Scope, meta: Mapping[str, Any], caller: Caller, tool: str) -> Iterator[None]:
    tracer = tracing.tracer
    assert tracer
    header = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1")
    parent = tracer.remote_parent(meta.get("traceparent"), header)
    attributes = {"mcp.method.name": "tools/call", "gen_ai.tool.name": tool, "codemode.tenant": caller.tenant}
    span = tracer.begin(f"tools/call {tool}", "SERVER", parent, attributes, scope.get(_ARRIVED_NS))
    token = tracing.current.set(tracing.Work(caller.tenant, span=span))
    try:
        yield
    finally:
        tracing.current.reset(token)
        tracer.end(span)
