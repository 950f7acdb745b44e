"""Requests as people really send them, and those that are refused."""

import json
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import unique
from toolq import models
from toolq.testing import RESULTS, call

ASKED = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "add", "arguments": "{}"}}]}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"input": None}, "input"),
        ({"input": " "}, "input"),
        ({"input": []}, "input"),
        ({"input": 7}, "input"),
        ({"input": [{"role": "robot", "content": "x"}]}, "input[0].role"),
        ({"input": [{"role": "user", "content": [{"type": "text"}]}]}, "input[0].content"),
        ({"input": [{"role": "tool", "tool_call_id": "a", "content": "x"}]}, "message 0"),
        ({"input": [ASKED, {"role": "user", "content": "x"}]}, "'a'"),
        ({"input": [{"role": "user", "content": "x"}] * 10_001}, "TOOLQ_MAX_INPUT_MESSAGES"),
        ({"max_step": 3}, "max_step"),
        ({"max_steps": 0}, "max_steps"),
        ({"timeout": 1e300}, "timeout"),
        ({"if_busy": "wait"}, "if_busy"),
        ({"metadata": []}, "metadata"),
        ({"tools": ["teleport"]}, "teleport"),
        ({"tools": "add"}, "tools"),
        ({"tools": [{"function": {"name": "a b"}}]}, "tools[0].function.name"),
        ({"tools": ["add", {"name": "add"}]}, "two tools"),
        ({"tools": [{"name": "f", "parameters": {"type": "thing"}}]}, "'f'"),
        ({"tools": [{"name": f"f{n}"} for n in range(129)]}, "TOOLQ_MAX_TOOLS"),
        ({"tools": ["add"], "tool_choice": {"function": {"name": "echo"}}}, "tool_choice"),
        ({"tools": [], "tool_choice": "required"}, "tool_choice"),
        ({"output_schema": {"$ref": "#/$defs/missing"}}, "output_schema"),
        ({"metadata": json.loads('{"a":' * 64 + "1" + "}" * 64)}, "TOOLQ_MAX_NESTING"),
    ],
)
def test_a_bad_field_is_named_and_nothing_is_stored(sqlite_stack, fields, named):
    where = unique()
    reply = sqlite_stack.api.post("/v1/jobs", json={"input": "Hello.", "conversation_id": where} | fields)
    assert reply.status_code == 422 and named in reply.json()["error"]["message"]
    assert sqlite_stack.api.get(f"/v1/conversations/{where}/messages").status_code == 404


@pytest.mark.parametrize("field", ["user", "conversation_id"])
def test_half_an_emoji_in_an_id_is_named(sqlite_stack, field):
    reply = sqlite_stack.api.post("/v1/jobs", content=json.dumps({"input": "Hello.", field: "ada\ud83d"}))
    assert reply.status_code == 422 and f"{field}: has a lone surrogate" in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    "body",
    [b"{", b"\xe9", b'{"input": NaN}', b"[" * 100_000, b"[]", b'"hello"', b"", b"1" * 5000],
    ids=range(8),
)
def test_a_body_that_is_no_json_object_is_refused(sqlite_stack, body):
    reply = sqlite_stack.api.post("/v1/jobs", content=body)
    assert reply.status_code in (400, 422) and reply.json()["error"]["message"]


@pytest.mark.parametrize("route", ["jobs", "tool-calls", "chat/completions", "responses"])
def test_a_number_that_json_lacks_is_named(sqlite_stack, route):
    for number in ("NaN", "-Infinity", "1e999"):
        reply = sqlite_stack.api.post(f"/v1/{route}", content=f'{{"metadata": {{"amount": {number}}}}}')
        assert (
            reply.status_code == 400
            and f"{number} is not a finite number" in reply.json()["error"]["message"]
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_read_as_windows_saves_it_and_curl_labels_it(sqlite_stack, encoding):
    prompt = sqlite_stack.model.script("Grüß dich.", prompt=f"Grüezi {unique()}")
    body = json.dumps({"input": prompt, "instructions": None, "user": 42}, ensure_ascii=False).encode(
        encoding
    )
    form = {"content-type": "application/x-www-form-urlencoded"}
    job = sqlite_stack.api.post("/v1/jobs?wait=60", content=body, headers=form).json()
    assert (job["output"], job["user"]) == ("Grüß dich.", "42")


def test_a_lone_surrogate_in_the_input_does_no_harm(stack):
    messages = [
        {"role": "user", "content": "\ud83d"},
        {"role": "user", "content": stack.model.script("Fine.")},
    ]
    assert (
        stack.wait(stack.post("/v1/jobs", input=messages, metadata={"\udc00": "\ud83d"}))["output"] == "Fine."
    )


def test_an_oversized_body_is_refused_before_it_is_sent(sqlite_stack):
    with socket.create_connection(("127.0.0.1", sqlite_stack.port)) as connection:
        connection.sendall(b"POST /v1/jobs HTTP/1.1\r\nhost: localhost\r\ncontent-length: 21000000\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(("path", "status"), [("jobs", 413), ("nothing", 404)])
def test_a_client_that_sends_its_whole_body_first_still_gets_the_refusal(sqlite_stack, path, status):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(f"{sqlite_stack.url}/v1/{path}", b" " * 30_000_000)
    with refusal.value as reply:
        assert reply.status == status and "error" in json.load(reply)


def test_an_oversized_body_of_no_stated_length_is_refused(sqlite_stack):
    reply = sqlite_stack.api.post("/v1/jobs", content=iter([b" " * 2**20] * 21))
    assert reply.status_code == 413 and "TOOLQ_MAX_BODY_BYTES" in reply.text


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/v1/jobs/x?wait=301", "TOOLQ_MAX_WAIT_SECONDS"),
        ("/v1/jobs/x?wait=nan", "wait"),
        ("/v1/jobs?status=done", "status"),
        ("/v1/jobs?limit=0", "limit"),
        ("/v1/jobs?after=%00", "after"),
    ],
)
def test_a_bad_parameter_is_named(sqlite_stack, path, named):
    reply = sqlite_stack.api.get(path)
    assert reply.status_code == 422 and named in reply.json()["error"]["message"]


def test_an_id_is_not_found_by_its_part_before_a_nul(stack):
    assert stack.api.get(f"/v1/jobs/{stack.run('Done.')['id']}%00x").status_code == 404
    assert stack.api.get("/v1/tool-calls/%00").status_code == 404
    for path in ("jobs/%00/cancel", "jobs/%00/retry", "tool-calls/%00/cancel", "tool-calls/%00/reject"):
        assert stack.api.post(f"/v1/{path}", json={}).status_code == 404


def test_an_idempotency_key_makes_one_job_however_requests_race(stack):
    body, headers = {"input": stack.model.script("Once.")}, {"idempotency-key": unique()}
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: stack.api.post("/v1/jobs?wait=60", json=body, headers=headers), range(8))
        )
    assert sorted(reply.status_code for reply in replies) == [200] * 7 + [201]
    assert len({(reply.json()["id"], reply.json()["output"]) for reply in replies}) == 1
    assert stack.api.post("/v1/jobs", json=body | {"user": "x"}, headers=headers).status_code == 409


def test_lists_page_through_everything_once_in_either_order(stack):
    where = unique()
    jobs = [stack.run(call("add" if n % 2 else "echo"), "Done.", conversation_id=where) for n in range(5)]
    ids = [job["id"] for job in jobs]

    def everything(path, **params):
        page = stack.get(path, limit=2, **params)
        return page["data"] + (everything(path, **params | {"after": page["next"]}) if page["next"] else [])

    assert [job["id"] for job in everything("/v1/jobs", conversation_id=where)] == ids[::-1]
    assert everything("/v1/jobs", conversation_id=where, order="asc", status="completed") == jobs
    assert [job["id"] for job in everything("/v1/jobs", conversation_id=where, tool="add")] == [
        ids[3],
        ids[1],
    ]
    assert [job["id"] for job in stack.get("/v1/jobs", tool="add", limit=2)["data"]] == [ids[3], ids[1]]
    assert [
        c["job_id"] for c in stack.get("/v1/tool-calls", name="echo", status="failed", limit=2)["data"]
    ] == [ids[4], ids[2]]
    latest = stack.get("/v1/jobs", tool="add", status="completed", after=ids[3], limit=1)["data"]
    assert latest == [jobs[1]]
    assert everything(f"/v1/conversations/{where}/messages") == stack.messages(jobs[0])
    assert [tool["name"] for tool in everything("/v1/tools")] == [
        tool["name"] for tool in stack.get("/v1/tools")["data"]
    ]


def test_replies_have_exactly_the_fields_of_their_models(sqlite_stack):
    stack = sqlite_stack
    job = stack.run([call("gated", key=unique()), call("work", key=unique(), then="refuse")], RESULTS)
    stack.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/approve")
    for model, found in (
        (models.Job, job),
        (models.Job, stack.wait(job)),
        (models.Page[models.Step], stack.get(f"/v1/jobs/{job['id']}/steps")),
        (models.Page[models.Tool], stack.get("/v1/tools")),
        (models.Caller, stack.get("/v1/me")),
    ):
        parsed = model.model_validate(found, extra="forbid")
        assert parsed.model_dump(exclude_unset=True) == parsed.model_dump()


def test_the_openapi_document_has_real_models_and_examples(sqlite_stack):
    document = sqlite_stack.get("/openapi.json")
    submit = document["paths"]["/v1/jobs"]["post"]
    assert submit["responses"]["201"]["content"]["application/json"]["schema"] == {
        "$ref": "#/components/schemas/Job"
    }
    [example] = document["components"]["schemas"]["JobRequest"]["examples"]
    assert sqlite_stack.api.post("/v1/jobs", json=example).status_code == 201
    assert sqlite_stack.wait(sqlite_stack.get("/v1/jobs", limit=1)["data"][0])["finished_at"]


def test_a_tool_that_a_live_worker_serves_cannot_be_removed(sqlite_stack):
    assert [sqlite_stack.api.delete(f"/v1/tools/{name}").status_code for name in ("add", "teleport")] == [
        409,
        404,
    ]
