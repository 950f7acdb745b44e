"""A request's input items, as messages that toolq can store."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from toolq.core import jsontext
from toolq.core.files import FILE_ID
from toolq.orchestrator.admission.client_messages import Message, PastCall
from toolq.orchestrator.admission.limits import Items, at_most

_NEEDED = {
    "message": ("role", "content"),
    "function_call": ("call_id", "name", "arguments"),
    "function_call_output": ("call_id", "output"),
    "mcp_call": ("id", "name", "arguments"),
    "item_reference": ("id",),
    "input_text": ("text",),
    "output_text": ("text",),
    "refusal": ("refusal",),
    "input_image": ("image_url",),
}
_FILE_FIELDS = {"file_id", "file_data", "file_url", "filename"}
_NO_RESULT = "[This call's result is not stored any more.]"


def only(*kinds: str) -> BeforeValidator:
    """Names the kind that it refuses, which a `Literal` would not."""

    def check(kind: Any) -> Any:
        if kind not in kinds:
            raise ValueError(f"toolq does not support {str(kind)[:100]!r}, only {', '.join(kinds)}")
        return kind

    return BeforeValidator(check)


class _Typed(BaseModel):
    """Other fields, such as `status`, are passed over, so a response's output can be sent back as it is."""

    type: str

    @model_validator(mode="after")
    def _has_what_its_type_needs(self) -> Self:
        for name in _NEEDED.get(self.type, ()):
            if getattr(self, name) is None:
                raise ValueError(f"the type `{self.type}` needs `{name}`")
        return self


class ContentPart(_Typed):
    type: Annotated[str, only("input_text", "output_text", "refusal", "input_image", "input_file")]
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _an_uploaded_image_is_a_file(cls, part: Any) -> Any:
        match part:
            case {"type": "input_image", "file_id": str(file_id)} if FILE_ID.fullmatch(file_id):
                return {"type": "input_file", "file_id": file_id}
        return part

    @property
    def is_file(self) -> bool:
        return self.type in ("input_image", "input_file")

    def stored(self) -> dict[str, Any]:
        if self.type == "input_image":
            return {
                "type": "image_url",
                "image_url": {"url": self.image_url, "detail": self.detail or "auto"},
            }
        if self.type == "input_file":
            return {"type": "file", "file": self.model_dump(include=_FILE_FIELDS, exclude_none=True)}
        return {"type": "text", "text": self.text or self.refusal or ""}


def _as_parts(content: Any) -> Any:
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else content


Parts = Annotated[
    Items[ContentPart] | None,
    BeforeValidator(_as_parts, json_schema_input_type=str | list[ContentPart] | None),
    at_most("max_message_parts"),
]


class InputItem(_Typed):
    type: Annotated[
        str, only("message", "function_call", "function_call_output", "mcp_call", "item_reference")
    ] = "message"
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Parts = None
    call_id: str | None = Field(None, min_length=1)
    name: str | None = None
    arguments: str | None = None
    server_label: str | None = None
    output: Parts = None
    error: Any = None

    @model_validator(mode="after")
    def _only_text_where_providers_take_no_more(self) -> Self:
        if self.type == "function_call_output":
            return self
        parts = self.content if self.role == "assistant" else self.output
        for part in parts or ():
            if part.is_file:
                raise ValueError(
                    f"toolq does not support {part.type!r} in an `mcp_call` or an assistant's message"
                )
        return self

    @property
    def is_from_model(self) -> bool:
        return self.type in ("function_call", "mcp_call") or (self.type, self.role) == (
            "message",
            "assistant",
        )

    @property
    def lacks_outcome(self) -> bool:
        """Pydantic AI sends a worker's call back with only its id to say how it went."""
        return self.type == "mcp_call" and self.output is None and self.error is None

    def listed(self) -> dict[str, Any]:
        item = self.model_dump(exclude_none=True, exclude={"id"}) | {"status": "completed"}
        if self.role == "assistant":
            item["content"] = [{"type": "output_text", "text": _text(self.content), "annotations": []}]
        return item if self.output is None else item | {"output": _text(self.output)}


def as_messages(items: list[InputItem], outcomes: Mapping[str, str]) -> list[Message]:
    """`outcomes` has, by id, those that `mcp_call` items lack."""
    messages: list[Message] = []
    reply: Message | None = None  # the assistant's message that a call would join
    awaits_client = False
    for item in items:
        if not item.is_from_model:
            reply, awaits_client = None, False
            messages.append(_said(item) if item.type == "message" else _given_result(item))
            continue
        if reply is None or (item.type == "message" and not awaits_client):
            messages.append(reply := Message(role="assistant"))
        if item.type == "message":
            reply.content = reply.text() + _text(item.content)
            continue
        call_id = (item.id if item.type == "mcp_call" else item.call_id) or ""
        reply.tool_calls = reply.tool_calls or []
        reply.tool_calls.append(PastCall.as_made(call_id, item.name or "", item.arguments or "{}"))
        if item.type == "function_call":
            awaits_client = True
        else:
            outcome = outcomes.get(call_id, _NO_RESULT) if item.lacks_outcome else _outcome(item)
            messages.append(_result(call_id, outcome))
    return messages


def since_model_spoke(items: list[InputItem]) -> list[InputItem]:
    return items[max((at + 1 for at, item in enumerate(items) if item.is_from_model), default=0) :]


def _said(item: InputItem) -> Message:
    parts = [part.stored() for part in item.content or ()]
    is_text = len(parts) <= 1 and all(part["type"] == "text" for part in parts)
    return Message(role=item.role or "user", content=_text(item.content) if is_text else parts)


def _given_result(item: InputItem) -> Message:
    parts = item.output or []
    has_files = any(part.is_file for part in parts)
    return _result(item.call_id, [part.stored() for part in parts] if has_files else _text(parts))


def _outcome(item: InputItem) -> str:
    if item.error is None:
        return _text(item.output)
    return jsontext.for_model(
        item.error.get("content", item.error) if isinstance(item.error, dict) else item.error
    )


def _result(call_id: str | None, content: str | list[dict[str, Any]]) -> Message:
    return Message(role="tool", tool_call_id=call_id, content=content)


def _text(parts: list[ContentPart] | None) -> str:
    return "\n".join(part.text or part.refusal or "" for part in parts or () if not part.is_file)
