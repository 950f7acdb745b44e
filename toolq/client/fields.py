"""What callers give to the clients, and the form in which it is sent."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from toolq.client.connection import given
from toolq.client.errors import ApiError
from toolq.client.files import Input, result_with_files
from toolq.core import jsontext
from toolq.models import Error, Job, ToolCall
from toolq.tools.agent import Agent, CommonSettings

Failure = str | Error | Mapping[str, str]


class JobSettings(CommonSettings, total=False):
    """What a job runs with. None is the agent's value, or else the default."""

    tools: Sequence[str | Agent | Mapping[str, Any]] | None


class JobFields(JobSettings, total=False):
    """The fields of `POST /v1/jobs`. None leaves one at its default."""

    agent: Agent | str | None
    conversation_id: str | None
    user: str | None
    private: bool | None
    metadata: Mapping[str, Any] | None
    if_busy: Literal["enqueue", "reject", "interrupt", "steer"] | None
    run_at: datetime | str | None


def id_of(subject: Job | ToolCall | str) -> str:
    return subject if isinstance(subject, str) else subject.id


def name_of(subject: Any) -> Any:
    return subject.name if isinstance(subject, Agent) else subject


def output_type_of(given_type: Any, fields: JobFields) -> Any:
    """The type to read the answer as: the caller's, or else that of an `Agent` whose schema is in force."""
    agent = fields.get("agent")
    if given_type is None and isinstance(agent, Agent) and fields.get("output_schema") is None:
        return agent.output_type
    return given_type


def by_name(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields, with each `Agent` among them as its name."""
    body = dict(fields)
    if any(callable(tool) for tool in fields.get("tools") or ()):
        raise TypeError("Give `tools` the names of tools that a worker serves, not the functions.")
    if "agent" in body:
        body["agent"] = name_of(body["agent"])
    if isinstance(body.get("tools"), list | tuple):
        body["tools"] = [name_of(tool) for tool in body["tools"]]
    return body


def job_body(input: Input, output_type: Any, fields: JobFields) -> dict[str, Any]:
    body = {"input": input, **by_name(given(fields))}
    if output_type is not None:
        if "output_schema" in body:
            raise TypeError("Give `output_type` or `output_schema`, not both.")
        body["output_schema"] = TypeAdapter(output_type).json_schema()
    return body


def idempotency_header(given_key: object) -> dict[str, str]:
    key = uuid.uuid4().hex if given_key is None else str(given_key).strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ValueError(
            "The idempotency key goes in a header, so it must be printable ASCII, and not empty."
        )
    return {"Idempotency-Key": key}


def outcome_body(result: Any, error: Failure | None, by: str | None) -> dict[str, Any]:
    """None is a result like any other, so `...` stands for none given."""
    if (result is ...) == (error is None):
        raise TypeError("Give either `result` or `error`.")
    outcome = {"result": result_with_files(result)} if error is None else {"error": error}
    return outcome | given({"by": by})


def with_output(job: Job, output_type: Any) -> Job:
    if output_type is None or job.status != "completed":
        return job
    # Read as JSON, in which a strict type too takes a string for a date.
    text = (job.output or "null") if job.parsed is None else jsontext.dumps(job.parsed)
    try:
        job.parsed = TypeAdapter(output_type).validate_json(text)
    except ValidationError as error:
        reasons = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in error.errors())
        message = f"The answer does not fit `output_type`: {reasons}"
        raise ApiError(None, "invalid_output", message, job.id) from error
    return job
