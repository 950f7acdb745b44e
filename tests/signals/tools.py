"""Tools that make spans and logs of their own."""

import logging
import os

from opentelemetry import trace

from toolq import tool

tracer = trace.get_tracer("shop")

if endpoint := os.environ.get("SHOP_COLLECTOR"):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces")))
    trace.set_tracer_provider(provider)


async def look_up(text: str) -> str:
    """Do a part of the work in a span."""
    with tracer.start_as_current_span("query") as span:
        span.set_attributes({"url.full": f"https://bank.test/{text}?key={text}", "url.path": f"/{text}"})
        span.record_exception(OSError(f"no answer from https://bank.test/{text}"))
        return text.upper()


tool(look_up, name="shop_look_up" if endpoint else "look_up")


@tool(name="shop_complain" if endpoint else "complain", retries=0)
def complain(text: str) -> None:
    """Log the text, and raise it."""
    logging.getLogger("shop").warning("About to fail: %s", text)
    raise RuntimeError(text)
