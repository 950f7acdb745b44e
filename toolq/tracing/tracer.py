"""Sends spans through the OpenTelemetry SDK."""

import atexit
import hashlib
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import Attributes

from toolq.core import jsontext
from toolq.core.redaction import redacted
from toolq.tracing.exporters import open_exporter
from toolq.tracing.spans import Span, SpanAddress
from toolq.tracing.variables import variable

log = logging.getLogger("toolq.tracing")

# A tool process may be killed at any moment, and the spans that it has not sent die with it.
_BATCH_MILLIS = 250
_LAST_FLUSH_SECONDS = 3
_MAX_NAME = 256
_MAX_CONTENT = 32_000
_URL_PARTS = ("url.path", "url.query", "url.fragment", "http.target")


class _PresetIds(threading.local, RandomIdGenerator):
    """The SDK takes a span's ids only from a generator. These are random unless preset."""

    preset: SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self.preset.trace_id if self.preset else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.preset.span_id if self.preset else super().generate_span_id()


class _ContentFreeProvider(TracerProvider):
    """Leaves out the MCP client's spans: they quote a server's errors, and no user asked for them."""

    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        if instrumenting_module_name == "mcp-python-sdk":
            return trace.NoOpTracer()
        return super().get_tracer(instrumenting_module_name, *args, **kwargs)


class _RedactingProcessor(BatchSpanProcessor):
    """Redacts the spans of a tool's libraries, which record whole URLs and the text of exceptions."""

    def on_end(self, span: ReadableSpan) -> None:
        if span.instrumentation_scope and span.instrumentation_scope.name != "toolq":
            description = span.status.description
            span = ReadableSpan(
                name=redacted(span.name),
                context=span.context,
                parent=span.parent,
                resource=span.resource,
                attributes=_redacted(span.attributes),
                events=[Event(each.name, _redacted(each.attributes), each.timestamp) for each in span.events],
                links=span.links,
                kind=span.kind,
                status=Status(span.status.status_code, description and redacted(description)),
                start_time=span.start_time,
                end_time=span.end_time,
                instrumentation_scope=span.instrumentation_scope,
            )
        super().on_end(span)


def _redacted(attributes: Attributes) -> Attributes:
    return {
        name: redacted(value) if isinstance(value, str) else value
        for name, value in (attributes or {}).items()
        if name not in _URL_PARTS
    }


class Tracer:
    """It has a thread and connections, so each process makes its own, after any fork."""

    def __init__(self, exporter_names: list[str]) -> None:
        capture = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower()
        self.captures_content = capture in ("true", "span_only", "span_and_event")
        self.served_as: Callable[[str], tuple[str | None, str]] = lambda model: (None, model)
        """Gives the API of a job's model, and its provider's name for it. Only an orchestrator knows them."""
        self._ids = _PresetIds()
        resource = Resource.create({SERVICE_NAME: "toolq"}).merge(OTELResourceDetector().detect())
        provider = TracerProvider if self.captures_content else _ContentFreeProvider
        self._provider = provider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        delay = None if variable("OTEL_BSP_SCHEDULE_DELAY") else _BATCH_MILLIS
        for exporter in [open_exporter(name) for name in exporter_names]:
            self._provider.add_span_processor(_RedactingProcessor(exporter, schedule_delay_millis=delay))
        self._tracer = self._provider.get_tracer("toolq", version("toolq"))
        atexit.register(self.close)

    def send(self, spans: Iterable[Span]) -> None:
        """Never raises or waits: what the spans describe is already committed."""
        for span in spans:
            try:
                self._send(span)
            except Exception:
                log.exception("A span could not be sent.")

    def adopt_other_spans(self) -> None:
        """Send the spans of a tool's own code too, unless that code has set up a provider for them."""
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self._provider)

    @contextmanager
    def inside(self, address: SpanAddress) -> Iterator[None]:
        """Make a span that is yet to be sent the parent of those started within, by any provider."""
        token = context.attach(_as_parent(self._contexts_of(address)[1]))
        try:
            yield
        finally:
            context.detach(token)

    def traceparent(self, address: SpanAddress) -> str:
        """The header with which another job's spans go below this one."""
        own = self._contexts_of(address)[1]
        return f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}"

    def close(self) -> None:
        """Send what is left. A collector that is away holds up the exit only for a moment."""
        atexit.unregister(self.close)
        providers = {self._provider, trace.get_tracer_provider()}
        flushes = [provider.force_flush for provider in providers if isinstance(provider, TracerProvider)]
        threads = [threading.Thread(target=flush, daemon=True) for flush in flushes]
        try:
            for thread in threads:
                thread.start()
        except RuntimeError:  # from Python 3.12, an interpreter that is exiting starts no thread
            self._provider.shutdown()
            return
        for thread in threads:
            thread.join(_LAST_FLUSH_SECONDS)

    def _contexts_of(self, address: SpanAddress) -> tuple[context.Context, SpanContext]:
        """A span's parent and its own ids. The standard samplers decide the same in every process."""
        carrier = {"traceparent": address.traceparent} if address.traceparent else {}
        caller = TraceContextTextMapPropagator().extract(carrier, context.Context())
        trace_id = trace.get_current_span(caller).get_span_context().trace_id or _hash(16, address.job_id)
        decision = self._provider.sampler.should_sample(caller, trace_id, "invoke_agent").decision
        flags = TraceFlags(
            TraceFlags.SAMPLED if decision is Decision.RECORD_AND_SAMPLE else TraceFlags.DEFAULT
        )
        job = SpanContext(trace_id, _hash(8, address.job_id, address.retried_at), False, flags)
        if address.child is None:
            return caller, job
        return _as_parent(job), SpanContext(trace_id, _hash(8, address.job_id, address.child), False, flags)

    def _send(self, span: Span) -> None:
        parent, own = self._contexts_of(span.address)
        if not own.trace_flags.sampled:
            return
        given = span.attributes | {"error.type": span.failure and span.failure.code}
        attributes = {name: _clip(value, _MAX_NAME) for name, value in given.items() if value is not None}
        if self.captures_content:
            for name, value in span.content.items():
                attributes[name] = _clip(jsontext.for_model(value), _MAX_CONTENT)
        kind = SpanKind.CLIENT if attributes["gen_ai.operation.name"] == "chat" else SpanKind.INTERNAL
        self._ids.preset = own
        try:
            started = self._tracer.start_span(
                _clip(span.name, _MAX_NAME), parent, kind, attributes, start_time=_nanos(span.started_at)
            )
        finally:
            self._ids.preset = None
        if span.failure:
            message = _clip(span.failure.message, _MAX_CONTENT) if self.captures_content else None
            started.set_status(StatusCode.ERROR, message)
        started.end(_nanos(max(span.started_at, span.finished_at)))


def _as_parent(parent: SpanContext) -> context.Context:
    return trace.set_span_in_context(NonRecordingSpan(parent), context.Context())


def _hash(size: int, *parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=size).digest())


def _nanos(seconds: float) -> int:
    return round(seconds * 1e6) * 1000


def _clip(value: Any, limit: int) -> Any:
    """One lone surrogate would make its whole batch impossible to encode."""
    return value[:limit].encode(errors="replace").decode() if isinstance(value, str) else value
