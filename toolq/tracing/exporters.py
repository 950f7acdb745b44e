"""The exporters that the standard variables name."""

from importlib.metadata import entry_points
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExporter

from toolq.core.errors import SetupError
from toolq.tracing.variables import variable


def open_exporter(name: str) -> SpanExporter:
    if name != "otlp":
        return _load_plugin(name, f"OTEL_TRACES_EXPORTER names {name!r}: install its package, or use otlp.")
    protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL").lower()
    if protocol == "grpc":
        advice = "install opentelemetry-exporter-otlp-proto-grpc, or use http/protobuf"
        return _load_plugin("otlp_proto_grpc", f"OTEL_EXPORTER_OTLP_PROTOCOL is grpc: {advice}.")
    if protocol not in ("", "http/protobuf"):
        raise SetupError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc.")
    endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
    if endpoint and urlsplit(endpoint).scheme not in ("http", "https"):
        raise SetupError("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL that starts with http:// or https://.")
    return OTLPSpanExporter()


def _load_plugin(name: str, missing_message: str) -> SpanExporter:
    for entry in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry.load()()
        return exporter
    raise SetupError(missing_message)
