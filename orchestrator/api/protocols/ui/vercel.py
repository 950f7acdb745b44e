"""The Vercel AI SDK's UI messages, and their stream. A job's answer is one message, with the job's id."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from toolq.core.statuses import CallStatus, JobStatus
from toolq.orchestrator.admission.bodies import Label
from toolq.orchestrator.admission.limits import Items, at_most
from toolq.orchestrator.api.events import DONE, Event
from toolq.orchestrator.api.protocols.ui import page
from toolq.orchestrator.api.protocols.ui.page import Json, PageRenderer, UserMessage, event
from toolq.store.queries.chats import ChatCall, Turn
from toolq.store.queries.files import StoredFile

HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}


class VercelText(BaseModel):
    type: Literal["text"]
    text: str


class VercelFile(BaseModel):
    type: Literal["file"]
    url: str
    filename: str | None = None


class VercelMessage(BaseModel):
    id: Label
    role: Literal["user"]
    parts: Annotated[
        Items[Annotated[VercelText | VercelFile, Field(discriminator="type")]], at_most("max_message_parts")
    ]


class VercelRequest(BaseModel):
    """What `useChat` sends. In place of `message` it may have `messages`, whose last from the user counts."""

    id: Label
    message: VercelMessage

    @model_validator(mode="before")
    @classmethod
    def _last_user_message(cls, body: Any) -> Any:
        if not isinstance(body, dict) or "message" in body:
            return body
        if not (message := page.last_user_message(body.get("messages"))):
            raise ValueError("`messages` needs a message whose `role` is `user`")
        return body | {"message": message}

    def user_message(self) -> UserMessage:
        parts = [
            page.text_part(part.text) if part.type == "text" else page.file_part(part.url, part.filename)
            for part in self.message.parts
        ]
        return UserMessage(self.message.id, parts)


def messages_of(turn: Turn) -> Iterator[Json]:
    for prompt in turn.prompts.values():
        yield {"id": prompt.id, "role": "user", "parts": [_user_part(part) for part in prompt.parts]}
    parts: list[Json] = []
    for step in turn.steps.values():
        parts += [page.text_part(step.text) | {"state": "done"}] if step.text else []
        parts += [{"type": f"tool-{call.name}"} | _tool_part(call) for call in step.calls.values()]
    yield {"id": turn.job_id, "role": "assistant", "parts": parts, "metadata": page.state_of(turn)}


def _user_part(part: str | StoredFile) -> Json:
    if isinstance(part, str):
        return page.text_part(part)
    name = {"filename": part.name} if part.name else {}
    return {"type": "file", "mediaType": part.media_type, "url": page.url_of(part.id)} | name


def _tool_part(call: ChatCall) -> Json:
    """A call that awaits approval is not `approval-requested`, which would ask the page's user to decide."""
    state = page.state_of_call(call)
    part = {"toolCallId": call.id, "input": {}, "providerExecuted": True, "toolMetadata": state}
    if call.status == CallStatus.COMPLETED:
        return part | {"state": "output-available", "output": state}
    if call.status in (CallStatus.FAILED, CallStatus.CANCELLED):
        text = "The call failed." if call.status == CallStatus.FAILED else "The call was cancelled."
        return part | {"state": "output-error", "errorText": text}
    return part | {"state": "input-available"}


class VercelRenderer(PageRenderer):
    """It marks no steps, so that `reset-step` empties the whole message."""

    def __init__(self, job_id: str, *, resumes: bool) -> None:
        super().__init__(job_id)
        self._resumes = resumes

    def opening(self) -> Iterator[Event]:
        yield event("start", messageId=self.turn.job_id, messageMetadata=page.state_of(self.turn))
        if self._resumes:  # The output comes from its start, and the page may still hold a part of it.
            yield event("reset-step")

    def text_started(self, step: int) -> Event:
        return event("text-start", id=str(step))

    def text_added(self, step: int, text: str) -> Event:
        return event("text-delta", id=str(step), delta=text)

    def text_ended(self, step: int) -> Event:
        return event("text-end", id=str(step))

    def call_changed(self, step: int, call: ChatCall, is_new: bool) -> Iterator[Event]:
        part = _tool_part(call)
        state = part.pop("state")
        if is_new or state == "input-available":
            given = {name: part[name] for name in ("toolCallId", "input", "providerExecuted", "toolMetadata")}
            yield event("tool-input-available", toolName=call.name, **given)
        if state != "input-available":
            del part["input"]
            yield event(f"tool-{state}", **part)

    def rewritten(self) -> Iterator[Event]:
        yield event("reset-step")
        for number, step in self.turn.steps.items():
            if step.text:
                yield from (self.text_started(number), self.text_added(number, step.text))
                yield self.text_ended(number)
            for call in step.calls.values():
                yield from self.call_changed(number, call, is_new=True)

    def finished(self, truncated: bool) -> Iterator[Event]:
        reasons: dict[str, str] = {JobStatus.COMPLETED: "stop", JobStatus.CANCELLED: "other"}
        reason = "length" if truncated else reasons.get(self.turn.status, "tool-calls")
        yield event("finish", finishReason=reason, messageMetadata=page.state_of(self.turn))
        yield DONE

    def failed(self, code: str, message: str) -> Iterator[Event]:
        yield event("message-metadata", messageMetadata=page.state_of(self.turn))
        yield event("error", errorText=message)
        yield DONE
