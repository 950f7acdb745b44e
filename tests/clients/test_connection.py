"""What the clients do when toolq is not what answers, or when they are set up wrongly."""

import inspect
import json
import pickle
import socket
import subprocess
import sys

import pytest

from tests.clients.gateway import Gateway
from toolq import ApiError, AsyncClient, Client
from toolq.client.fields import JobFields
from toolq.orchestrator.admission.bodies import JobRequest

NO_TOOLS = (200, '{"data": []}')


@pytest.fixture
def gateway():
    with Gateway() as gateway:
        yield gateway


def test_an_absent_server_is_named_with_the_fix_and_without_secrets():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with Client(f"http://me:hunter2@{address}", "sk-secret") as client, pytest.raises(ApiError) as raised:
            client.run("Hello")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.code) == (None, "unreachable")
    assert f"http://{address}" in error.message and "toolq dev" in error.message
    assert "hunter2" not in repr(error) and "sk-secret" not in repr(error)


def test_a_read_goes_on_through_a_gateways_errors(gateway):
    gateway.faults += [(502, "<h1>Bad</h1>"), (503, ""), (504, ""), NO_TOOLS]
    with Client(gateway.url) as client:
        assert client.tools() == []


def test_retries_end_after_retry_seconds(gateway):
    gateway.faults += [(503, "")] * 100
    with Client(gateway.url, retry_seconds=0.2) as client, pytest.raises(ApiError) as raised:
        client.wait("job_1")
    assert (raised.value.status, raised.value.job_id) == (503, "job_1")


def test_a_request_that_may_have_been_carried_out_is_not_repeated_unless_that_is_safe(gateway):
    gateway.faults += [(504, "")] * 3
    with Client(gateway.url) as client:
        for method in (client.retry, client.delete_conversation, client.remove_tool):
            with pytest.raises(ApiError):
                method("x")
    assert len(gateway.requests) == 3


@pytest.mark.parametrize("reply", [(200, "<html>"), (200, "{}"), (404, "Not found"), (301, "")])
@pytest.mark.parametrize("method", ["get", "events"])
def test_another_server_at_the_address_is_a_bad_response(gateway, reply, method):
    gateway.faults.append(reply)
    with Client(gateway.url) as client, pytest.raises(ApiError, match="TOOLQ_URL") as raised:
        list(getattr(client, method)("job_1"))
    assert raised.value.code == "bad_response"


def test_a_key_that_a_gateway_quotes_stays_out_of_the_error(gateway):
    gateway.faults.append((401, json.dumps({"error": {"code": "bad_key", "message": "No: sk-secret."}})))
    with Client(gateway.url, "sk-secret") as client, pytest.raises(ApiError) as raised:
        client.tools()
    assert "sk-secret" not in f"{raised.value} {raised.value!r}"


@pytest.mark.parametrize("suffix", ["", "/", "/v1", "/v1/", "/#/jobs", " \n"])
def test_the_address_and_key_are_read_from_the_environment_as_people_paste_them(gateway, monkeypatch, suffix):
    monkeypatch.setenv("TOOLQ_URL", gateway.url + suffix)
    monkeypatch.setenv("TOOLQ_API_KEY", "sk-secret\n")
    gateway.faults.append(NO_TOOLS)
    with Client() as client:
        client.tools()
    [(_, path, headers)] = gateway.requests
    assert path.startswith("/v1/tools?") and headers["Authorization"] == "Bearer sk-secret"


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://localhost", "http://", "http://localhost:port"])
def test_a_malformed_address_is_refused_at_once(url):
    with pytest.raises(ValueError, match="TOOLQ_URL"):
        Client(url)


def test_a_key_that_no_header_can_hold_is_refused_without_being_shown(gateway):
    with pytest.raises(ValueError, match="TOOLQ_API_KEY") as raised:
        Client(gateway.url, "sk-secret\nmore")
    assert "sk-secret" not in str(raised.value)


def test_mistaken_arguments_are_refused_before_anything_is_sent(gateway):
    with Client(gateway.url) as client:
        for outcome in ({}, {"result": 1, "error": "No."}):
            with pytest.raises(TypeError, match="either"):
                client.submit_result("call_1", **outcome)
        with pytest.raises(TypeError, match="not both"):
            client.run("Hello", output_type=int, output_schema={})
        with pytest.raises(ValueError, match="ASCII"):
            client.submit("Hello", idempotency_key="a\r\nb")
        with pytest.raises(ValueError, match="empty"):
            client.get("")
    assert gateway.requests == []


def test_the_two_clients_have_the_same_methods_and_parameters():
    def surface(kind):
        names = [name for name in dir(kind) if not name.startswith("_")] + ["__init__"]
        return {name: inspect.signature(getattr(kind, name)).parameters for name in names}

    assert surface(Client) == surface(AsyncClient)


def test_the_clients_know_every_field_of_a_job():
    assert {"input", *JobFields.__annotations__} == set(JobRequest.model_fields)


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("from toolq import Client", {"celery", "sqlalchemy", "fastapi", "openai", "toolq.orchestrator"}),
        ("import toolq.cli", {"httpx2", "pydantic", "rich", "toolq.client"}),
    ],
)
def test_imports_stay_light(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
