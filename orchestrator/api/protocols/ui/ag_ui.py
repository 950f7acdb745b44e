"""AG-UI. A run opens with the thread's history, and each step of its job is then one message."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from toolq.core import jsontext
from toolq.core.statuses import FINAL
from toolq.orchestrator.admission.bodies import Label
from toolq.orchestrator.admission.limits import Items, at_most
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.api.protocols.ui import page
from toolq.orchestrator.api.protocols.ui.page import Json, PageRenderer, UserMessage, event
from toolq.store.queries.chats import ChatCall, Turn
from toolq.store.queries.files import StoredFile


class AgUiText(BaseModel):
    type: Literal["text"]
    text: str

    def as_part(self) -> Json:
        return page.text_part(self.text)


class AgUiSource(BaseModel):
    type: Literal["data", "url", "file"]
    value: str
    media_type: str = Field("application/octet-stream", alias="mimeType")


class AgUiFile(BaseModel):
    type: Literal["image", "audio", "video", "document"]
    source: AgUiSource
    metadata: Any = None

    def as_part(self) -> Json:
        source, name = self.source, self.metadata.get("filename") if isinstance(self.metadata, dict) else None
        url = f"data:{source.media_type};base64,{source.value}" if source.type == "data" else source.value
        return page.file_part(url, name if isinstance(name, str) else None)


class AgUiMessage(BaseModel):
    id: Label
    content: Annotated[
        Items[Annotated[AgUiText | AgUiFile, Field(discriminator="type")]],
        at_most("max_message_parts"),
        BeforeValidator(lambda content: [page.text_part(content)] if isinstance(content, str) else content),
    ]


class AgUiRequest(BaseModel):
    """AG-UI's `RunAgentInput`. `message` stands for the last of its `messages` that is the user's."""

    thread_id: Label = Field(alias="threadId")
    run_id: Label = Field(alias="runId")
    message: AgUiMessage | None = None

    @model_validator(mode="before")
    @classmethod
    def _last_user_message(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {"message": page.last_user_message(body.get("messages"))} | body

    def user_message(self) -> UserMessage | None:
        message = self.message
        return UserMessage(message.id, [part.as_part() for part in message.content]) if message else None


class AgUiRenderer(PageRenderer):
    def __init__(self, request: AgUiRequest, history: Sequence[Turn], job_id: str) -> None:
        """With no job to follow, `job_id` is empty, and the run is only `opening` and `finished`."""
        super().__init__(job_id)
        self._run = {"threadId": request.thread_id, "runId": request.run_id}
        self._history = history

    def opening(self) -> Iterator[Event]:
        job = {"metadata": {"jobId": self.turn.job_id}} if self.turn.job_id else {}
        yield event("RUN_STARTED", **self._run, **job)
        yield from self.rewritten()

    def text_started(self, step: int) -> Event:
        return event("TEXT_MESSAGE_START", messageId=_id_of(self.turn, step), role="assistant")

    def text_added(self, step: int, text: str) -> Event:
        return event("TEXT_MESSAGE_CONTENT", messageId=_id_of(self.turn, step), delta=text)

    def text_ended(self, step: int) -> Event:
        return event("TEXT_MESSAGE_END", messageId=_id_of(self.turn, step))

    def call_changed(self, step: int, call: ChatCall, is_new: bool) -> Iterator[Event]:
        if is_new:
            parent = _id_of(self.turn, step)
            yield event("TOOL_CALL_START", toolCallId=call.id, toolCallName=call.name, parentMessageId=parent)
            yield event("TOOL_CALL_ARGS", toolCallId=call.id, delta="{}")
            yield event("TOOL_CALL_END", toolCallId=call.id)
        for message in _messages_of_call(call):
            kind = "TOOL_CALL_RESULT" if message.pop("role") == "tool" else "ACTIVITY_SNAPSHOT"
            yield event(kind, messageId=message.pop("id"), **message)

    def rewritten(self) -> Iterator[Event]:
        messages: list[Json] = []
        for turn in self._history:
            messages += (_user_message(prompt.id, prompt.parts) for prompt in turn.prompts.values())
            messages += _answer_of(self.turn if turn.job_id == self.turn.job_id else turn)
        yield event("MESSAGES_SNAPSHOT", messages=messages)

    def finished(self, truncated: bool) -> Iterator[Event]:
        """An approval is no AG-UI interrupt, since the client could not go on until it had answered that."""
        others = [turn for turn in self._history if turn.job_id != self.turn.job_id]
        result = page.state_of(self.turn) if self.turn.job_id else {"pending": False}
        result["pending"] |= any(turn.pending for turn in others)
        yield event("RUN_FINISHED", **self._run, result=result)

    def failed(self, code: str, message: str) -> Iterator[Event]:
        yield event("RUN_ERROR", code=code, message=message)


def _id_of(turn: Turn, step: int) -> str:
    return f"{turn.job_id}-step-{step}"


def _user_message(message_id: str, parts: list[str | StoredFile]) -> Json:
    only_text = len(parts) == 1 and isinstance(parts[0], str)
    return {"id": message_id, "role": "user", "content": parts[0] if only_text else [*map(_user_part, parts)]}


def _user_part(part: str | StoredFile) -> Json:
    if isinstance(part, str):
        return page.text_part(part)
    kind = part.media_type.partition("/")[0]
    return {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": {"type": "url", "value": page.url_of(part.id), "mimeType": part.media_type},
        "metadata": {"filename": part.name},
    }


def _answer_of(turn: Turn) -> Iterator[Json]:
    for number, step in turn.steps.items():
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": "{}"}}
            for call in step.calls.values()
        ]
        said = ({"content": step.text} if step.text else {}) | ({"toolCalls": calls} if calls else {})
        if said:
            yield {"id": _id_of(turn, number), "role": "assistant", **said}
        for call in step.calls.values():
            yield from _messages_of_call(call)


def _messages_of_call(call: ChatCall) -> Iterator[Json]:
    """AG-UI's calls have no status of their own, so an activity beside each has that and its progress."""
    state = page.state_of_call(call)
    content = {"toolCallId": call.id, "name": call.name} | state
    yield {"id": f"{call.id}-status", "role": "activity", "activityType": "tool_call", "content": content}
    if call.status in FINAL:
        yield {
            "id": f"{call.id}-result",
            "role": "tool",
            "toolCallId": call.id,
            "content": jsontext.dumps(state),
        }
