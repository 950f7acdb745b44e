import json

import pytest

from tests.harness.processes import until

LOCATE = {
    "name": "locate",
    "parameters": {"type": "object", "properties": {"who": {"type": "string"}}, "required": ["who"]},
}
TOOLS = [{"type": "function", "function": LOCATE}]

on_chat = pytest.mark.parametrize("stack", ["postgres"], indirect=True)
"""For what does not depend on the database, or looks at a Chat Completions request to the model."""


def prompt(stack, *turns):
    return [{"role": "user", "content": stack.model.script(*turns)}]


def sent(stack, messages):
    """The bodies that the model got for the script in these messages."""
    script = next(m["content"] for m in messages if m["role"] == "user")
    return [request.body for request in stack.model.requests(script)]


def answers(message, *results):
    pairs = zip(message.tool_calls, results, strict=True)
    return [message, *({"role": "tool", "tool_call_id": c.id, "content": result} for c, result in pairs)]


def said(reply):
    return reply.choices[0].message


def results_in(reply):
    return json.loads(said(reply).content)


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def job_of(stack, reply):
    return stack.job({"id": reply._request_id})


def job_for(stack, messages):
    def find():
        return [
            job for job in stack.get("/v1/jobs", limit=5)["data"] if job["preview"] == messages[0]["content"]
        ]

    return until(find)[0]
