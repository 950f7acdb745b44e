"""An OTLP/HTTP receiver on loopback."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from tests.harness import until


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    service: str
    start: float
    end: float
    failed: bool
    message: str


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


def spans_in(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                plain(span.attributes),
                plain(group.resource.attributes)["service.name"],
                span.start_time_unix_nano / 1e9,
                span.end_time_unix_nano / 1e9,
                span.status.code == Status.STATUS_CODE_ERROR,
                span.status.message,
            )


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.spans, self.received = f"http://127.0.0.1:{self.server_port}", [], []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def trace_of(self, job, count):
        """The spans of the job's trace in the order of their starts, once there are so many."""

        def found():
            traces = {span.trace for span in self.spans if span.attributes.get("toolq.job.id") == job["id"]}
            assert len(traces) <= 1
            spans = sorted(
                (span for span in self.spans if span.trace in traces),
                key=lambda s: (s.start, not s.name.startswith("invoke_agent")),
            )
            return spans if len(spans) >= count else None

        spans = until(found)
        assert len({span.id for span in spans}) == len(spans) == count, spans
        return spans


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received.append(body)
        self.server.spans.extend(list(spans_in(body)))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
