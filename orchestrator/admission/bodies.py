"""The body of a request for a job, and the parts that other bodies share with it."""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    ValidationError,
    create_model,
    field_validator,
    model_validator,
)

from toolq.core.errors import Refused
from toolq.core.job_settings import RULES, IfBusy, RunSettings
from toolq.core.times import seconds_of
from toolq.orchestrator.admission.client_messages import InputMessage, ToolName, as_input, check_answers
from toolq.orchestrator.admission.draft import Idempotency, JobDraft
from toolq.orchestrator.admission.limits import Items, at_most
from toolq.settings import Settings

M = TypeVar("M", bound=BaseModel)

PROBLEMS_SHOWN = 10

Count = Annotated[int, Field(ge=1, le=10**9)]
Seconds = Annotated[float, Field(gt=0, le=10**9)]
Label = Annotated[str, Field(min_length=1, max_length=1000, coerce_numbers_to_str=True)]
RunAt = Annotated[float, PlainValidator(seconds_of, json_schema_input_type=datetime)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _only_the_first_unknown_fields(cls, body: Any) -> Any:
        """Each would be an error of its own."""
        if not isinstance(body, dict) or len(body) <= PROBLEMS_SHOWN:
            return body
        known = cls.model_fields
        unknown = islice((name for name in body if name not in known), PROBLEMS_SHOWN)
        return {name: body[name] for name in (*known, *unknown) if name in body}


class Function(Body):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    """A JSON Schema."""
    strict: bool | None = None

    def definition(self) -> dict[str, Any]:
        return {name: value for name in Function.model_fields if (value := getattr(self, name)) is not None}


class ClientTool(Body):
    """A function that the client executes: its calls are `awaiting_result`."""

    type: Literal["function"] = "function"
    function: Function

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_function(cls, tool: Any) -> Any:
        """The Responses API and the legacy `functions` write a definition with no wrapper."""
        if isinstance(tool, dict) and "function" not in tool and "name" in tool:
            return {
                "type": tool.get("type", "function"),
                "function": {k: v for k, v in tool.items() if k != "type"},
            }
        return tool


class ForcedFunction(Body):
    name: ToolName


class ForcedChoice(Body):
    type: Literal["function"] = "function"
    function: ForcedFunction


def text_as_messages(given: Any) -> Any:
    if isinstance(given, str) and given.strip():
        return [{"role": "user", "content": given}]
    if not isinstance(given, list) or not given:
        raise ValueError("must be some text, or a list of messages")
    return given


# A tag in angle brackets is left out when an error names its field.
_by_kind = Discriminator(lambda value: "<text>" if isinstance(value, str) else "<object>")
Input = Annotated[
    Items[InputMessage],
    at_most("max_input_messages"),
    BeforeValidator(text_as_messages, json_schema_input_type=str | list[InputMessage]),
    AfterValidator(check_answers),
]
OfferedTool = Annotated[Annotated[str, Tag("<text>")] | Annotated[ClientTool, Tag("<object>")], _by_kind]
ToolChoice = Annotated[
    Annotated[Literal["auto", "none", "required"], Tag("<text>")] | Annotated[ForcedChoice, Tag("<object>")],
    _by_kind,
]


class _JobInput(Body):
    input: Input
    """Text, or a list of Chat Completions messages."""
    conversation_id: Label | None = None
    """Any id. The conversation is made on its first use."""
    agent: Label | None = None
    """An agent's name. The job has its settings wherever it gives none of its own."""
    user: Label | None = None
    """The end user's id. A conversation belongs to its first, and tools and the cache see it."""
    private: bool | None = None
    """True lets the user's browser tokens reach the conversation. False keeps a new one open to all."""
    metadata: dict[str, Any] | None = {}
    """Anything of yours. Tools see it, and the model does not."""
    if_busy: IfBusy | None = "enqueue"
    """What to do if the conversation has an open job."""
    run_at: RunAt | None = None
    """A time with its offset. Until then the job waits, and holds up nothing in its conversation."""


def _field_for(setting: dataclasses.Field[Any]) -> tuple[Any, Any]:
    rule, default = RULES[setting.name], getattr(RunSettings(), setting.name)
    kind = {"tool_choice": ToolChoice}.get(setting.name) or Annotated[rule.kind, Field(**rule.bounds)]  # type: ignore[call-overload]
    return kind | None, Field(None if default == "" else default, description=setting.metadata["description"])


if TYPE_CHECKING:
    _Declared = Body
else:
    _Declared = create_model(
        "Declared", __base__=Body, **{each.name: _field_for(each) for each in dataclasses.fields(RunSettings)}
    )


class JobSettings(_Declared):
    """What a job runs with. Null is the agent's value, or the default. A retry changes those it gives."""

    tools: Annotated[Items[OfferedTool], at_most("max_tools")] | None = None
    """Names of workers' tools, and definitions of the client's. By default `TOOLQ_DEFAULT_TOOLS`."""

    @field_validator("tools")
    @classmethod
    def _names_differ(cls, tools: list[str | ClientTool] | None) -> list[str | ClientTool] | None:
        seen = {tool for tool in tools or () if isinstance(tool, str)}
        for tool in tools or ():
            if isinstance(tool, ClientTool):
                if tool.function.name in seen:
                    raise ValueError(f"two tools are called {tool.function.name!r}")
                seen.add(tool.function.name)
        return tools

    def given(self) -> dict[str, Any]:
        """The settings that the body has, as a draft takes them."""
        given = {name: getattr(self, name) for name in self.model_fields_set & {*RULES, "tools"}}
        if isinstance(choice := given.get("tool_choice"), ForcedChoice):
            given["tool_choice"] = choice.model_dump()
        if self.tools:
            given["tools"] = [
                each if isinstance(each, str) else each.function.definition() for each in self.tools
            ]
        return given


class JobRequest(JobSettings, _JobInput):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"input": "What is 17% of 2,340?", "conversation_id": "support-1042"}]
        }
    )

    @model_validator(mode="after")
    def _an_owner_is_named(self) -> Self:
        if self.private and self.user is None:
            raise ValueError("`private` needs a `user`, who then owns the conversation")
        return self

    def draft(self, idempotency: Idempotency | None = None, traceparent: str | None = None) -> JobDraft:
        return JobDraft(
            messages=as_input(self.input),
            conversation_id=self.conversation_id,
            agent=self.agent,
            user=self.user,
            private=self.private,
            metadata=self.metadata or {},
            if_busy=self.if_busy if "if_busy" in self.model_fields_set else None,
            settings=self.given(),
            run_at=self.run_at,
            idempotency=idempotency,
            traceparent=traceparent,
        )


def validated(model: type[M], body: Any, settings: Settings | None = None) -> M:
    """Raise a refusal that names the first fields at fault. With `settings`, their limits apply too."""
    try:
        return model.model_validate(body, context=settings)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)
        raise invalid_fields(
            [{**each, "loc": ("body", *each["loc"])} for each in problems[:PROBLEMS_SHOWN]]
        ) from None


def invalid_fields(problems: Sequence[Mapping[str, Any]]) -> Refused:
    """`problems` are Pydantic's errors, each located from the part of the request that has the field."""
    return Refused(422, "invalid_request", " ".join(map(_describe, problems[:PROBLEMS_SHOWN])))


def _describe(problem: Mapping[str, Any]) -> str:
    place, *path = problem["loc"]
    steps = [
        f"[{step}]" if isinstance(step, int) else f".{step[:100]}"
        for step in path
        if step not in ("<text>", "<object>")
    ]
    reason = {
        "extra_forbidden": "there is no such field",
        "model_attributes_type": "must be a JSON object",
        "model_type": "must be a JSON object",
        "string_unicode": "has a lone surrogate, as when an emoji is cut in half",
    }.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{''.join(steps).removeprefix('.') or place}: {reason}."
