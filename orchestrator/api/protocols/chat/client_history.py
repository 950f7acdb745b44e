"""A program's own history, in either protocol, as messages that toolq can store."""

from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from toolq.core import jsontext
from toolq.orchestrator.admission.client_messages import Content, Message, PastCall, check_answers
from toolq.orchestrator.admission.limits import Items


class FunctionCall(BaseModel):
    """As some model once wrote it, valid or not. It is mended when it is sent on."""

    name: str
    arguments: str | dict[str, Any] | None = None


class ChatToolCall(BaseModel):
    id: str = Field(min_length=1)
    type: Literal["function"] | None = "function"
    function: FunctionCall


class ChatMessage(BaseModel):
    """Other fields are passed over, so a reply of the `openai` SDK can be sent back as it is."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Content = None
    name: str | None = None
    refusal: str | None = None
    tool_calls: Items[ChatToolCall] | None = None
    tool_call_id: str | None = None
    function_call: FunctionCall | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _no_parts_is_no_text(cls, content: Any) -> Any:
        return "" if content == [] else content

    @model_validator(mode="after")
    def _fits_its_role(self) -> "ChatMessage":
        if (self.tool_calls or self.function_call) and self.role != "assistant":
            raise ValueError("only an assistant's message has calls")
        if self.content is None and self.role not in ("assistant", "function"):
            raise ValueError(f"a {self.role} message needs `content`")
        if self.role == "tool" and not self.tool_call_id:
            raise ValueError("a tool message needs `tool_call_id`")
        if self.role == "function" and not self.name:
            raise ValueError("a function message needs `name`")
        return self

    @property
    def legacy(self) -> bool:
        return self.role == "function" or (self.function_call is not None and not self.tool_calls)


def modernized(given: list[ChatMessage]) -> list[Message]:
    """Raises `ValueError` where calls and their answers do not pair up.

    The legacy protocol has no ids, and lets a call or a result stand alone, so what it lacks is filled in.
    """
    messages: list[Message] = []
    for number, message in enumerate(given):
        if message.role == "function":
            if not (number and given[number - 1].legacy and given[number - 1].function_call):
                call = _call(_legacy_id(number - 1), FunctionCall(name=message.name or ""))
                messages.append(Message(role="assistant", tool_calls=[call]))
            messages.append(_result(number - 1, message.content or ""))
        elif message.legacy and message.function_call:
            messages.append(_message(message, [_call(_legacy_id(number), message.function_call)]))
            if number + 1 == len(given) or given[number + 1].role != "function":
                messages.append(_result(number, "No result was given."))
        else:
            messages.append(_message(message, [_call(c.id, c.function) for c in message.tool_calls or ()]))
    return check_answers(messages)


def last_answers(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """The tool messages since the assistant last spoke, and the other messages since then."""
    start = max((n + 1 for n, message in enumerate(messages) if message.role == "assistant"), default=0)
    since = messages[start:]
    return [m for m in since if m.role == "tool"], [m for m in since if m.role != "tool"]


def _message(given: ChatMessage, calls: list[PastCall]) -> Message:
    fields = {name: getattr(given, name) for name in ("role", "content", "name", "refusal", "tool_call_id")}
    return Message(tool_calls=calls, **fields)


def _call(call_id: str, function: FunctionCall) -> PastCall:
    return PastCall.as_made(call_id, function.name, jsontext.for_model(function.arguments or {}))


def _result(call_at: int, content: Content) -> Message:
    return Message(role="tool", tool_call_id=_legacy_id(call_at), content=content)


def _legacy_id(position: int) -> str:
    return f"fn{position + 1:07d}"
