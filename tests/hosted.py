"""Hosted providers' real models, for those who have a key. It sends a few small requests, which cost money.

Set each provider's own key, and name its model in HOSTED_ and the API's name:

HOSTED_ANTHROPIC=claude-sonnet-5-5 ANTHROPIC_API_KEY=... pytest --tb=short tests/hosted.py

The APIs are RESPONSES, CHAT, ANTHROPIC, GOOGLE, BEDROCK and MISTRAL. The first two take HOSTED_URL and
HOSTED_KEY. pytest collects this file only when it is named. A long traceback could show a key.
"""

import base64
import os
import struct
import zlib
from typing import get_args

import pytest

from toolq.settings import OPENAI_URL, OTHER_APIS, ModelApi

MODELS = {api: model for api in get_args(ModelApi) if (model := os.environ.get(f"HOSTED_{api.upper()}"))}
ADD = "Use the tool to add 1234 and 4321. Then give the sum, in digits alone."
RECALL = "What was the sum? Use no tool."
SUM = {
    "type": "object",
    "properties": {"sum": {"type": "integer"}},
    "required": ["sum"],
    "additionalProperties": False,
}


@pytest.fixture(params=MODELS or [None])
def hosted(request, deploy):
    if (api := request.param) is None:
        pytest.fail("Name a model, as in HOSTED_ANTHROPIC=claude-sonnet-5-5.", pytrace=False)
    if other := OTHER_APIS.get(api):
        names = (other.url_variable, *other.key_variables)
        access = {
            name: value for name, value in os.environ.items() if name in names or name.startswith("AWS_")
        }
    else:
        url, key = os.environ.get("HOSTED_URL", OPENAI_URL), os.environ.get("HOSTED_KEY", "")
        access = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": key}
    return deploy(redis=False, TOOLQ_MODEL_API=api, TOOLQ_MODEL=MODELS[api], **access)


def red_square() -> str:
    """A PNG, as a `data:` URL."""

    def chunk(content: bytes) -> bytes:
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header, pixels = struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0), (b"\0" + b"\xff\0\0" * 64) * 64
    chunks = chunk(b"IHDR" + header) + chunk(b"IDAT" + zlib.compress(pixels)) + chunk(b"IEND")
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()


def test_the_model_sees_a_picture(hosted):
    question = {"type": "text", "text": "Which colour is this? Answer in one English word."}
    content = [question, {"type": "image_url", "image_url": {"url": red_square()}}]
    job = hosted.wait(hosted.post("/v1/jobs", input=[{"role": "user", "content": content}], tools=[]), 120)
    assert "red" in (job["output"] or "").lower(), job["error"]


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
