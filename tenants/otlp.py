"""OpenTelemetry's SDK, which reads its own OTEL_ variables."""

import os
from collections.abc import Mapping
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

Attributes = Mapping[str, str | int]

_W3C = TraceContextTextMapPropagator()


class Tracer:
    """It is not made the global one: libraries would then add spans of their own, with the texts of errors in them."""

    def __init__(self) -> None:
        ours = {"service.name": "codemode", "service.version": version("codemode-platform"), "process.pid": os.getpid()}
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())  # type: ignore[arg-type]
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("codemode")

    def begin(
        self, name: str, kind: str, parent: Span | None, attributes: Attributes, at_ns: int | None = None
    ) -> Span:
        context = set_span_in_context(parent, Context()) if parent else Context()
        return self._tracer.start_span(name, context, SpanKind[kind], attributes, start_time=at_ns)

    def end(self, span: Span, error_code: str = "") -> None:
        if error_code:
            span.set_attribute("error.type", error_code)
            span.set_status(StatusCode.ERROR)
        span.end()

    def remote_parent(self, *traceparents: object) -> Span | None:
        """Of the first that is well-formed."""
        spans = (get_current_span(_W3C.extract({"traceparent": one})) for one in traceparents if isinstance(one, str))
        return next((span for span in spans if span.get_span_context().is_valid), None)

    def traceparent(self, span: Span) -> str:
        headers: dict[str, str] = {}
        _W3C.inject(headers, set_span_in_context(span, Context()))
        return headers["traceparent"]

    def close(self) -> None:
        self._provider.shutdown()
