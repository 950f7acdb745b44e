"""Streamed replies, and clients and orchestrators that leave."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from pydantic import BaseModel

from tests.harness.processes import alive, unique, until
from tests.orchestrator.chat.helpers import (
    TOOLS,
    answers,
    job_for,
    on_chat,
    prompt,
    results_in,
    said,
    text_of,
)
from toolq.orchestrator.api.protocols.openai.text import Transcript
from toolq.testing import RESULTS, HttpError, Turn, call

WORDS = "one two three four five six seven eight"


def broken_off(text):
    """A stream that gives its text at a pace, and then an error that is worth a retry."""
    return Turn(text=text, pace=0.15, finish_reason="error")


def test_text_comes_in_pieces_and_then_the_finish_and_the_usage(stack, chat):
    messages = prompt(stack, call("add", a=1, b=2), Turn(text=WORDS, pace=0.15))
    chunks = list(
        chat.create(model="m", messages=messages, stream=True, stream_options={"include_usage": True})
    )
    assert text_of(chunks) == WORDS and sum(bool(text_of([chunk])) for chunk in chunks) > 1
    assert (chunks[0].choices[0].delta.role, chunks[-2].choices[0].finish_reason) == ("assistant", "stop")
    assert (chunks[-1].choices, chunks[-1].usage.total_tokens) == ([], 220)
    assert len({chunk.id for chunk in chunks}) == 1


@on_chat
def test_a_resumed_job_streams_though_its_first_request_did_not(stack, chat):
    messages = prompt(stack, call("locate", who="me"), Turn(text=WORDS, pace=0.15))
    messages += answers(said(chat.create(model="m", messages=messages, tools=TOOLS)), "Oslo")
    chunks = list(chat.create(model="m", messages=messages, stream=True))
    assert text_of(chunks) == WORDS and len(chunks) > 3


@on_chat
def test_what_the_model_says_before_a_workers_call_is_a_paragraph_of_its_own(stack, chat):
    messages = prompt(stack, Turn(text=WORDS, calls=call("add", a=1, b=2), pace=0.15), "It is 3.")
    assert text_of(chat.create(model="m", messages=messages, stream=True)) == f"{WORDS}\n\nIt is 3."


def test_text_that_comes_in_one_piece_is_sent_only_if_it_is_the_answer():
    transcript = Transcript("job_1")
    assert (transcript.add(1, "Let me look."), transcript.finish(2, "It is 3.")) == ("", "It is 3.")


@on_chat
def test_a_second_try_that_repeats_the_text_goes_on_where_the_first_broke_off(stack, chat):
    messages = prompt(stack, Turn(text=f"{WORDS} nine", pace=0.05, failures=[broken_off(WORDS)]))
    assert text_of(chat.create(model="m", messages=messages, stream=True)) == f"{WORDS} nine"


@on_chat
@pytest.mark.parametrize(
    ("second", "code"),
    [("something else", "answer_changed"), ("one", "answer_changed"), (HttpError(400), "model_error")],
)
def test_a_second_try_that_differs_or_fails_is_an_error_in_the_stream(stack, chat, second, code):
    messages = prompt(stack, Turn(text=WORDS, failures=[broken_off(WORDS), second]))
    stream = chat.create(model="m", messages=messages, stream=True)
    with pytest.raises(openai.APIError) as raised:
        list(stream)
    assert raised.value.code == code


@on_chat
def test_json_is_held_back_until_it_is_valid(stack, chat):
    class City(BaseModel):
        name: str

    messages = prompt(stack, Turn(text="It is Oslo , I think", pace=0.1), '{"name": "Oslo"}')
    with chat.stream(model="m", messages=messages, response_format=City) as stream:
        assert said(stream.get_final_completion()).parsed == City(name="Oslo")


@on_chat
def test_a_quiet_stream_gets_comments_and_closing_it_cancels_the_job(stack):
    key = unique()
    body = {"messages": prompt(stack, call("work", key=key, hold=True), RESULTS), "stream": True}
    with stack.api.stream("POST", "/v1/chat/completions", json=body) as reply:
        assert any(line.startswith(":") for line in reply.iter_lines())
    assert stack.wait({"id": reply.headers["x-toolq-job-id"]})["status"] == "cancelled"
    until(lambda: not alive(stack.started(key)["pid"]))


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_cancels_the_job_unless_it_has_an_idempotency_key(stack, chat, stream):
    def start_and_leave(key, header=""):
        messages = prompt(stack, call("work", key=key, hold=True), RESULTS)
        body = json.dumps({"model": "m", "messages": messages, "stream": stream})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\n{header}Content-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", stack.port)) as connection:
            connection.sendall(f"{head}\r\n\r\n{body}".encode())
            stack.started(key)
        return messages

    kept, dropped = unique(), unique()
    messages = start_and_leave(kept, f"Idempotency-Key: {kept}\r\n")
    assert stack.wait(job_for(stack, start_and_leave(dropped)))["status"] == "cancelled"
    stack.open_gate(kept)
    reply = chat.create(model="m", messages=messages, stream=stream, extra_headers={"Idempotency-Key": kept})
    assert json.loads(text_of(reply) if stream else said(reply).content) == [f"{kept}:1"]


def test_tenants_are_kept_apart_and_a_stopping_orchestrator_leaves_the_job_running(deploy):
    keys = "acme:key-of-acme,other:key-of-other,acme:key-to-read:read"
    stack = deploy(workers=0, TOOLQ_API_KEYS=keys, TOOLQ_SHUTDOWN_SECONDS=0)

    def ask(key, messages):
        with openai.OpenAI(base_url=f"{stack.url}/v1", api_key=key) as client:
            return client.chat.completions.create(model="m", messages=messages, tools=TOOLS)

    gate = threading.Event()
    messages = prompt(stack, call("locate", who="me"), Turn(text=RESULTS, gate=gate, failures=[RESULTS]))
    with pytest.raises(openai.AuthenticationError):
        ask("wrong", messages)
    with pytest.raises(openai.PermissionDeniedError):
        ask("key-to-read", messages)
    first = ask("key-of-acme", messages)
    job = {"id": first._request_id}
    assert ask("key-of-other", messages + answers(said(first), "Rome"))._request_id != job["id"]
    assert stack.job(job)["status"] == "requires_action"

    messages += answers(said(first), "Oslo")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(ask, "key-of-acme", messages)
        until(lambda: len(stack.model.requests(messages[0]["content"])) == 3)
        stack.orchestrators[0].send_signal(signal.SIGTERM)
        error = waiting.exception()
    assert (error.status_code, error.code, error.body["job_id"]) == (503, "shutting_down", job["id"])
    stack.orchestrators[0].wait(30)
    gate.set()
    stack.start_orchestrator()
    assert results_in(ask("key-of-acme", messages)) == ["Oslo"]
