"""Chat Completions messages as clients send them, checked so that any provider will take the history."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from toolq.core import jsontext
from toolq.core import message as core
from toolq.orchestrator.admission.limits import Items, at_most, has_more_values

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class CalledFunction(BaseModel):
    name: str
    arguments: str = "{}"


class PastCall(BaseModel):
    """A call as some model once wrote it, valid or not. It is mended when it is sent on."""

    id: str
    type: Literal["function"] = "function"
    function: CalledFunction

    @classmethod
    def as_made(cls, call_id: str, name: str, arguments: str) -> Self:
        return cls(id=call_id, function=CalledFunction(name=name, arguments=arguments))


class InputFunction(CalledFunction):
    name: ToolName

    @field_validator("arguments", mode="before")
    @classmethod
    def _an_object_in_a_string(cls, arguments: Any, info: ValidationInfo) -> Any:
        if isinstance(arguments, dict):
            return jsontext.dumps(arguments)
        most = info.context.max_body_values if info.context else None
        if most and isinstance(arguments, str) and has_more_values(arguments, most):
            raise ValueError(f"it has more JSON values than TOOLQ_MAX_BODY_VALUES ({most:,})")
        try:
            if arguments and not isinstance(json.loads(arguments), dict):
                raise ValueError
        except (ValueError, TypeError, RecursionError):
            raise ValueError("must be a JSON object in a string") from None
        return arguments or "{}"


class InputCall(PastCall):
    id: str = Field(min_length=1)
    function: InputFunction


def _check_content(content: Any) -> Any:
    if content is None or isinstance(content, str):
        return content
    if not isinstance(content, list) or not content:
        raise ValueError("must be a string, or a list of content parts")
    for number, part in enumerate(content):
        if not isinstance(part, dict) or not isinstance(kind := part.get("type"), str):
            raise ValueError(f"part {number} must be an object with a `type`")
        if kind in ("text", "refusal") and not isinstance(part.get(kind), str):
            raise ValueError(f"part {number} needs its `{kind}`, as a string")
        if kind in ("image_url", "input_audio", "file") and not isinstance(part.get(kind), dict):
            raise ValueError(f"part {number} needs its `{kind}`, as an object")
    return content


Content = Annotated[
    str | list[dict[str, Any]] | None, BeforeValidator(_check_content), at_most("max_message_parts")
]


class Message(BaseModel):
    """A message in the Chat Completions form, which a door has checked by the rules of its own protocol."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    refusal: str | None = Field(default=None, exclude=True)
    tool_calls: Items[PastCall] | None = None
    tool_call_id: str | None = None

    def stored(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.role == "tool":
            return message | {"tool_call_id": self.tool_call_id}
        if self.tool_calls:
            message["tool_calls"] = [call.model_dump() for call in self.tool_calls]
        elif self.content is None:
            message["content"] = self.refusal or ""
        return message | ({"name": self.name} if self.name else {})

    def text(self) -> str:
        if isinstance(self.content, list):
            return " ".join(part["text"] for part in self.content if part["type"] == "text")
        return self.content or ""


class InputMessage(Message):
    """Other fields are passed over, so a reply of the `openai` SDK can be sent back as it is."""

    content: Content = None
    tool_calls: Items[InputCall] | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _fits_its_role(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant's message has `tool_calls`")
        if self.content is None and self.role != "assistant":
            raise ValueError(f"a {self.role} message needs `content`")
        if self.role == "tool" and not self.tool_call_id:
            raise ValueError("a tool message needs `tool_call_id`")
        return self


def as_input(messages: Iterable[Message]) -> list[core.Message]:
    return core.Message.from_client(message.stored() for message in messages)


def check_answers(messages: list[Message]) -> list[Message]:
    """Each call must have one answer, straight after the message that made it."""
    unanswered: set[str] = set()
    for number, message in enumerate(messages):
        if message.role == "tool":
            if message.tool_call_id not in unanswered:
                raise ValueError(
                    f"message {number} answers no tool call of the assistant's message before it"
                )
            unanswered.remove(message.tool_call_id)
        elif unanswered:
            break
        else:
            unanswered = {call.id for call in message.tool_calls or ()}
            if len(unanswered) < len(message.tool_calls or ()):
                raise ValueError(f"message {number} has two tool calls with one id")
    if unanswered:
        raise ValueError(f"the tool call {min(unanswered)[:100]!r} needs a tool message that answers it")
    return messages
