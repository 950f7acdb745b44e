"""Requests that are sent again with no idempotency key, by the SDK itself or by its caller."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.harness.processes import free_port, unique, until
from tests.orchestrator.chat.helpers import job_for, on_chat, prompt, results_in, said, sent, text_of
from toolq.testing import RESULTS, Turn, call

RETRY = {"x-stainless-retry-count": "1"}


def once(client, **options):
    return client.with_options(max_retries=0, **options).chat.completions


def time_out(client, messages):
    with pytest.raises(openai.APITimeoutError):
        once(client, timeout=1).create(model="m", messages=messages)


@pytest.mark.parametrize(("stack", "stream"), [("postgres", False), ("sqlite", True)], indirect=["stack"])
def test_a_retry_after_a_timeout_joins_its_job(stack, stream):
    key, gate = unique(), threading.Event()
    messages = prompt(stack, call("work", key=key), Turn(text=RESULTS, gate=gate))

    def open_at_a_retry(request):
        if request.headers["x-stainless-retry-count"] != "0":
            gate.set()

    http = openai.DefaultHttpxClient(event_hooks={"request": [open_at_a_retry]})
    with openai.OpenAI(
        base_url=f"{stack.url}/v1", api_key="none", timeout=1, max_retries=9, http_client=http
    ) as client:
        reply = client.chat.completions.create(model="m", messages=messages, stream=stream)
        assert json.loads(text_of(reply) if stream else said(reply).content) == [f"{key}:1"]
    assert len(stack.ledger(key)) == 1 and len(sent(stack, messages)) == 2


@on_chat
def test_with_no_retry_the_job_is_cancelled_and_a_late_one_is_refused(stack, client):
    key = unique()
    messages = prompt(stack, call("work", key=key), Turn(text="never", gate=threading.Event()))
    time_out(client, messages)
    assert stack.wait(job_for(stack, messages))["status"] == "cancelled"
    with pytest.raises(openai.ConflictError) as raised:
        once(client).create(model="m", messages=messages, extra_headers=RETRY)
    assert (raised.value.code, raised.value.response.headers["x-should-retry"]) == ("retry_refused", "false")
    assert len(stack.ledger(key)) == 1


def test_a_retry_of_an_answered_request_is_new_only_if_that_made_no_call(stack, client):
    plain, acting = prompt(stack, "hello"), prompt(stack, call("add", a=1, b=2), RESULTS)
    first = once(client).create(model="m", messages=plain)
    assert once(client).create(model="m", messages=plain, extra_headers=RETRY).id != first.id
    once(client).create(model="m", messages=acting)
    with pytest.raises(openai.ConflictError, match="Idempotency-Key"):
        once(client).create(model="m", messages=acting, extra_headers=RETRY)


@on_chat
def test_a_retry_never_joins_the_job_of_another_key_or_user(stack, client):
    gate = threading.Event()
    messages = prompt(stack, Turn(text="ok", gate=gate))
    time_out(client, messages)
    gate.set()
    job = job_for(stack, messages)
    others = [
        once(client, api_key="another").create(model="m", messages=messages, extra_headers=RETRY),
        once(client).create(model="m", messages=messages, user="ann", extra_headers=RETRY),
    ]
    assert all(job["id"] not in reply.id for reply in others)


@on_chat
def test_a_retry_that_could_be_either_of_two_callers_is_refused(stack, client):
    gate = threading.Event()
    messages = prompt(stack, Turn(text="ok", gate=gate))
    with ThreadPoolExecutor() as threads:
        try:
            patient = threads.submit(once(client).create, model="m", messages=messages)
            until(lambda: sent(stack, messages))
            time_out(client, messages)
            with pytest.raises(openai.ConflictError, match="cannot join"):
                once(client).create(model="m", messages=messages, extra_headers=RETRY)
        finally:
            gate.set()
    assert said(patient.result()).content == "ok"


def test_a_retry_joins_on_another_orchestrator_when_the_first_has_died(deploy):
    stack, port, key, gate = deploy(TOOLQ_LEASE_SECONDS=2), free_port(), unique(), threading.Event()
    doomed = stack.start_orchestrator("--only", "api", port=port)
    messages = prompt(stack, call("work", key=key), Turn(text=RESULTS, gate=gate))

    def ask(url, **options):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="none", timeout=60) as client:
            return once(client).create(model="m", messages=messages, **options)

    with ThreadPoolExecutor() as threads:
        first = threads.submit(ask, f"http://127.0.0.1:{port}")
        try:
            stack.started(key)
        finally:
            doomed.destroy()
    assert isinstance(first.exception(), openai.APIConnectionError)
    gate.set()
    assert results_in(ask(stack.url, extra_headers=RETRY)) == [f"{key}:1"] and len(stack.ledger(key)) == 1


@pytest.mark.parametrize("path", ["chat/completions", "responses"])
def test_an_equal_request_joins_the_job_that_awaits_a_person(stack, path):
    key = unique()
    messages = prompt(stack, call("gated", key=key), RESULTS)
    body = {"model": "m", "user": "ann", "input" if path == "responses" else "messages": messages}

    def job_id(body, **headers):
        error = stack.api.post(f"/v1/{path}", json=body, headers=headers).json()["error"]
        assert error["code"] == "approval_required"
        return error["job_id"]

    first = job_id(body)
    assert job_id(dict(reversed(body.items()))) == job_id(body, **RETRY) == first
    others = [
        job_id(body | {"user": "bob"}),
        job_id(body, authorization="Bearer another"),
        job_id(body, **{"idempotency-key": key}),
    ]
    assert len({first, *others}) == 4
    for other in others:
        stack.post(f"/v1/jobs/{other}/cancel")
    stack.post(f"/v1/tool-calls/{stack.job({'id': first})['tool_calls'][0]['id']}/approve")
    assert stack.wait({"id": first})["status"] == "completed" and len(stack.ledger(key)) == 1
    later = job_id(body)
    assert later != first
    stack.post(f"/v1/jobs/{later}/cancel")
