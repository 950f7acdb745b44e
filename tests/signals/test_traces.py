import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, use_span

from tests.harness import unique, until
from tests.harness.processes import clean_environment
from tests.signals.conftest import OWN_TOOLS
from toolq import Client
from toolq.testing import HttpError, Turn, call
from toolq.tracing import valid_traceparent

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CHAT = "chat scripted"


def run_under(stack, traceparent, *turns):
    body, headers = {"input": stack.model.script(*turns)}, {"traceparent": traceparent}
    return stack.wait(stack.api.post("/v1/jobs", json=body, headers=headers).json())


def outline(spans):
    assert all(span.failed == ("error.type" in span.attributes) for span in spans)
    return [(span.name, span.attributes.get("error.type")) for span in spans]


def named(spans, name):
    return [span for span in spans if span.name == name]


def test_the_python_client_passes_its_current_span_on(traced, collector):
    trace = os.urandom(16).hex()
    context = SpanContext(int(trace, 16), int(CALLER, 16), False, TraceFlags(TraceFlags.SAMPLED))
    with Client(traced.url, traced.key) as client, use_span(NonRecordingSpan(context)):
        job = client.run(traced.model.script("Done."))
    root, _ = collector.trace_of(job.model_dump(), 2)
    assert (root.trace, root.parent) == (trace, CALLER)


def test_a_job_is_one_trace_below_its_callers_span_with_no_content(traced, collector):
    trace, key = os.urandom(16).hex(), f"private-{unique()}"
    first = Turn(calls=call("work", key=key, then="raise,ok"), failures=[HttpError(503, key)])
    job = run_under(traced, f"00-{trace}-{CALLER}-01", first, call("work", key=key, then="refuse"), key)

    root, *children = spans = collector.trace_of(job, 8)
    assert outline(spans) == [
        ("invoke_agent", None),
        (CHAT, "model_error"),
        (CHAT, None),
        ("execute_tool work", "tool_failed"),
        ("execute_tool work", None),
        (CHAT, None),
        ("execute_tool work", "not_found"),
        (CHAT, None),
    ]
    assert (root.trace, root.parent) == (trace, CALLER)
    assert all(s.parent == root.id and root.start <= s.start <= s.end <= root.end for s in children)
    assert [span.attributes["toolq.step"] for span in children] == [1, 1, 1, 1, 2, 2, 3]
    for kind in ("input_tokens", "output_tokens"):
        assert sum(span.attributes.get(f"gen_ai.usage.{kind}", 0) for span in spans) == job["usage"][kind]
    attempts = named(spans, "execute_tool work")
    assert [(span.attributes["toolq.call.id"], span.attributes["toolq.attempt"]) for span in attempts] == [
        (each["id"], attempt["number"]) for each in job["tool_calls"] for attempt in each["attempts"]
    ]
    assert Counter(span.service for span in spans) == {"toolq": 5, "tools": 3}
    assert not any(key.encode() in body for body in collector.received)


def test_spans_name_the_model_and_not_its_alias_even_if_it_never_answers(traced, collector):
    prompt = traced.model.script(Turn(text="Late.", gate=threading.Event()))
    job = traced.post("/v1/jobs", input=prompt, model="quick")
    until(lambda: traced.model.requests(prompt))
    traced.post(f"/v1/jobs/{job['id']}/cancel")
    root, chat = collector.trace_of(job, 2)
    assert (root.attributes["gen_ai.request.model"], root.attributes["toolq.model"]) == ("scripted", "quick")
    assert chat.name == CHAT


def test_a_job_with_a_bad_header_starts_a_trace_of_its_own(traced, collector):
    job = run_under(traced, f"00-{'0' * 32}-{CALLER}-01", call("add", a=1, b=2), "Done.")
    root, *children = collector.trace_of(job, 4)
    assert (root.name, root.parent) == ("invoke_agent", "")
    assert {span.parent for span in children} == {root.id}


def test_a_caller_that_is_not_sampled_gets_no_spans(traced, collector):
    trace = os.urandom(16).hex()
    run_under(traced, f"00-{trace}-{CALLER}-00", call("look_up", text="a"), "Done.")
    collector.trace_of(traced.run(call("look_up", text="a"), "Done."), 5)
    assert not [span for span in collector.spans if span.trace == trace]


def test_a_tools_own_span_is_below_its_attempt_and_shows_no_urls_path(traced, collector):
    spans = collector.trace_of(traced.run(call("look_up", text=(path := unique())), "Done."), 5)
    [attempt], [query] = named(spans, "execute_tool look_up"), named(spans, "query")
    assert (query.parent, query.attributes) == (attempt.id, {"url.full": "https://bank.test/***"})
    assert not any(path.encode() in body for body in collector.received)


def test_a_cancelled_request_ends_its_span_and_each_run_of_a_retried_job_has_one(traced, collector):
    gate = threading.Event()
    job = traced.run(Turn(text="Never sent.", gate=gate, failures=[HttpError(400)]))
    traced.post(f"/v1/jobs/{job['id']}/retry")
    until(lambda: len(traced.requests(job)) == 2)
    traced.post(f"/v1/jobs/{job['id']}/cancel")
    gate.set()

    first, failed, second, cancelled = spans = collector.trace_of(job, 4)
    assert [error for _, error in outline(spans)] == ["model_error", "model_error", "cancelled", "cancelled"]
    assert (failed.parent, cancelled.parent) == (first.id, second.id)


def test_attempts_that_are_killed_have_their_spans(traced, collector):
    calls = [call("hasty_charge", key=unique(), hold=True), call("charge", key=unique(), then="exit")]
    spans = collector.trace_of(traced.run(calls, "Done."), 5)
    assert {("execute_tool hasty_charge", "timeout"), ("execute_tool charge", "worker_lost")} < {
        *outline(spans)
    }


def test_the_orchestrator_that_takes_an_attempt_over_sends_its_span_and_counts_it(
    traced, collector, tmp_path
):
    tools, key = tmp_path / "doomed.py", unique()
    tools.write_text(
        "import time, toolq\n"
        "@toolq.tool(retries=0)\n"
        "def doomed(key: str) -> None:\n"
        "    'Wait to be killed.'\n"
        "    open(key, 'w').close()\n"
        "    time.sleep(60)\n"
    )
    worker = traced.start_worker(tools, concurrency=1, TOOLQ_LEASE_SECONDS="3")
    traced.await_workers(1, "doomed")
    job = traced.submit(call("doomed", key=key), "Done.")
    until((traced.folder / key).exists)
    traced.workers.remove(worker)
    worker.destroy()

    [span] = named(collector.trace_of(traced.wait(job), 4), "execute_tool doomed")
    assert (span.service, span.attributes["error.type"]) == ("toolq", "worker_lost")
    figures = traced.scrape()
    assert figures["takeovers_total", "doomed"] == figures["attempts_total", "worker_lost", "doomed"] == 1
    assert figures["workers", "doomed"] == figures["queue_depth", "doomed"] == 0


def test_a_worker_keeps_its_tools_provider_adds_content_on_request_and_flushes_as_it_stops(traced, collector):
    worker = traced.start_worker(
        OWN_TOOLS,
        concurrency=1,
        SHOP_COLLECTOR=collector.url,
        OTEL_BSP_SCHEDULE_DELAY="600000",
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="SPAN_ONLY",
    )
    traced.await_workers(1, "shop_look_up")
    job = traced.run(call("shop_look_up", text="é"), call("shop_complain", text="too late"), "Done.")
    traced.workers.remove(worker)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(45) == 0

    spans = collector.trace_of(job, 7)
    [attempt], [query] = named(spans, "execute_tool shop_look_up"), named(spans, "query")
    assert (query.service, query.parent) == ("shop", attempt.id)
    assert json.loads(attempt.attributes["gen_ai.tool.call.arguments"]) == {"text": "é"}
    assert attempt.attributes["gen_ai.tool.call.result"] == "É"
    assert named(spans, "execute_tool shop_complain")[0].message == "RuntimeError"


@pytest.mark.parametrize(
    ("header", "kept"),
    [
        (f" 00-{TRACE}-{CALLER}-01 ", True),
        (f"01-{TRACE}-{CALLER}-01-later", True),
        (f"00-{TRACE}-{CALLER}-01-more", False),
        (f"ff-{TRACE}-{CALLER}-01", False),
        (f"00-{TRACE.upper()}-{CALLER}-01", False),
        (f"00-{TRACE}-{'0' * 16}-01", False),
        (f"00-{TRACE}-{CALLER}-01\nforged", False),
        ("<script>", False),
    ],
)
def test_only_a_valid_traceparent_is_kept(header, kept):
    assert valid_traceparent(header) == (f"00-{TRACE}-{CALLER}-01" if kept else None)


def python(code, **env):
    command = [sys.executable, "-P", "-c", code]
    done = subprocess.run(command, env=clean_environment() | env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("switch", [{}, {"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}])
def test_the_sdk_is_not_imported_while_tracing_is_off(switch, collector):
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url} if switch else {}
    code = (
        "import sys, toolq.tracing as t; t.preload(); print(t.open_tracer(), 'opentelemetry' in sys.modules)"
    )
    assert python(code, **endpoint, **switch).stdout == "None False\n"


SEND = """
from toolq.tracing import Span, SpanAddress, open_tracer
open_tracer().send(
    Span(SpanAddress(f"job_{n}", None, None, child), "sampled\\ud800", 1, 2,
         {"gen_ai.operation.name": "chat"})
    for n in range(100) for child in (None, "step")
)
"""


def test_a_ratio_keeps_or_drops_whole_jobs_and_no_text_spoils_a_batch(collector):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    python(SEND, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/v1/traces", **sampler)
    sizes = Counter(span.trace for span in named(collector.spans, "sampled?"))
    assert 30 < len(sizes) < 70
    assert set(sizes.values()) == {2}


ASK_MCP = """
import asyncio, contextlib, sys
from mcp import Client, MCPError
from mcp.server import MCPServer
from toolq.tracing import open_tracer

async def ask():
    async with Client(MCPServer("shop")) as client:
        with contextlib.suppress(MCPError):
            await client.read_resource("orders://{secret}")

open_tracer().adopt_other_spans()
asyncio.run(ask())
"""


@pytest.mark.parametrize("capture", ["", "true"])
def test_an_mcp_servers_error_is_content(collector, capture):
    secret, asked = unique(), {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": capture}
    python(ASK_MCP.format(secret=secret), OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **asked)
    assert any(secret.encode() in body for body in collector.received) == bool(capture)


def test_a_wrong_variable_is_named_and_stops_nothing():
    code = """
import os
from toolq.tracing import open_tracer
for name, value in [
    ("EXPORTER_OTLP_ENDPOINT", "localhost:1"),
    ("EXPORTER_OTLP_PROTOCOL", "pigeon"),
    ("TRACES_EXPORTER", "owl"),
]:
    os.environ[f"OTEL_{name}"] = value
    assert open_tracer() is None
"""
    complaints = [line.split()[5] for line in python(code).stderr.splitlines()]
    assert complaints == [
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_PROTOCOL",
        "OTEL_TRACES_EXPORTER",
    ]
