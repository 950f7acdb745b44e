"""A hosted provider's real model, for those who have a key. It sends a few small requests, which cost money.

HOSTED_URL=https://api.openai.com/v1 HOSTED_KEY=... HOSTED_MODEL=... pytest --tb=short tests/hosted.py

pytest collects this file only when it is named. A long traceback could show the key.
"""

import os

import pytest

ADD = "Use the tool to add 1234 and 4321. Then give the sum, in digits alone."
RECALL = "What was the sum? Use no tool."
SUM = {
    "type": "object",
    "properties": {"sum": {"type": "integer"}},
    "required": ["sum"],
    "additionalProperties": False,
}


@pytest.fixture
def hosted(deploy):
    if missing := [name for name in ("HOSTED_URL", "HOSTED_KEY", "HOSTED_MODEL") if not os.environ.get(name)]:
        pytest.fail(f"Set {', '.join(missing)}.", pytrace=False)
    return deploy(
        redis=False,
        OPENAI_BASE_URL=os.environ["HOSTED_URL"],
        OPENAI_API_KEY=os.environ["HOSTED_KEY"],
        TOOLQ_MODEL=os.environ["HOSTED_MODEL"],
    )


def test_the_model_calls_a_tool_streams_its_answer_and_recalls_it_in_a_schema(hosted):
    settings = {"conversation_id": "hosted", "tools": ["add"], "max_steps": 4, "timeout": 120}
    job = hosted.post("/v1/jobs", input=ADD, stream=True, **settings)
    deltas = [event["data"]["text"] for event in hosted.events(job) if event["event"] == "text.delta"]
    job = hosted.job(job)
    assert job["status"] == "completed", job["error"]
    assert [(call["name"], call["result"]) for call in job["tool_calls"]] == [("add", 5555)]
    assert "5555" in job["output"] and "5555" in "".join(deltas)
    assert job["usage"]["input_tokens"] > 0 and job["usage"]["output_tokens"] > 0

    job = hosted.wait(hosted.post("/v1/jobs", input=RECALL, output_schema=SUM, **settings), 120)
    assert job["parsed"] == {"sum": 5555}, job["error"]
