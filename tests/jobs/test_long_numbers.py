"""A `Decimal` gets every digit that was written, or its call is refused, at each door."""

import json

import pytest

from tests.orchestrator.mcp.helpers import message, result_of, text_of
from toolq.cli.values import json_object
from toolq.testing import RESULTS, Turn

# A float shows that it has rounded the first of these, but not the others.
LONG = pytest.mark.parametrize("number", ["1234567890123456.78", "0.10000000000000000001", "1e-400"])
ADVICE = "amount: has more than 15 digits, so it could be rounded; send it as a string"


def remit(amount):
    function = {"name": "remit", "arguments": f'{{"amount": {amount}, "rate": 3.14159265358979323846}}'}
    asked = {"id": "call_1", "type": "function", "function": function}
    return Turn(message={"role": "assistant", "content": None, "tool_calls": [asked]})


@LONG
def test_the_model_is_told_to_send_a_string_and_so_is_an_approver(stack, number):
    job = stack.run(remit(number), remit(f'"{number}"'), RESULTS)
    refused, waiting = job["tool_calls"]
    assert refused["error"]["code"] == "invalid_arguments" and ADVICE in refused["error"]["message"]

    path = f"/v1/tool-calls/{waiting['id']}/approve"
    edited = stack.api.post(path, content=f'{{"arguments": {{"amount": {number}}}}}')
    assert edited.status_code == 422 and ADVICE in edited.text
    stack.api.post(path)
    assert stack.wait(job)["tool_calls"][1]["result"] == number.upper()


@LONG
def test_a_direct_call_is_refused_over_http_and_mcp(stack, number):
    body = f'{{"name": "remit", "arguments": {{"amount": {number}}}}}'
    error = stack.api.post("/v1/tool-calls", content=body).json()["error"]
    assert error["code"] == "invalid_arguments" and ADVICE in error["message"]

    sent = message("tools/call", name="remit", arguments={"amount": "NUMBER"})
    sent["content"] = sent["content"].replace('"NUMBER"', number)
    told = json.loads(text_of(result_of(stack.api.post("/mcp", **sent))))
    assert told["error"] == "invalid_arguments" and ADVICE in told["message"]


@pytest.mark.parametrize("number", ["1234567890123.45", "19.990000000000000000", "12345678901234567890123"])
def test_a_number_that_is_exact_passes(stack, number):
    body = f'{{"name": "remit", "arguments": {{"amount": {number}, "rate": 0.10000000000000001}}}}'
    made = stack.api.post("/v1/tool-calls", content=body).json()
    assert stack.api.post(f"/v1/tool-calls/{made['id']}/approve").status_code == 200
    assert stack.get(f"/v1/tool-calls/{made['id']}", wait=30)["result"] == number.rstrip("0")


def test_a_command_does_not_round_a_number_before_it_sends_it():
    with pytest.raises(ValueError, match="Put it in quotes"):
        json_object('{"items": [{"amount": 0.10000000000000000001}]}', "--arguments")
