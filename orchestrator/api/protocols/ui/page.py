"""What the protocols of chat pages share: the user's message, and a job's output as one turn of a chat."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from toolq.core.codes import Code
from toolq.core.files import FILE_ID
from toolq.core.statuses import FINAL, CallStatus, JobStatus
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.api.live_text import TextDelta, TextReset
from toolq.orchestrator.api.protocols import items
from toolq.orchestrator.api.refusals import as_refusal
from toolq.store.queries.chats import ChatCall, ChatStep, Turn

log = logging.getLogger("toolq.api")

Json = dict[str, Any]
# The real messages may name tools and amounts, or quote the provider.
_NO_ANSWER = "Something went wrong, and there is no answer. Please try again."
_CUT_OFF = "The connection was lost. The answer is still on its way."
_UPLOAD = re.compile(rf"(?:(?:https?://[^?#]{{1,300}})?/v1/files/)?({FILE_ID.pattern})(?:/content)?")


@dataclass(frozen=True, slots=True)
class UserMessage:
    id: str
    parts: list[Json]
    """In the Chat Completions form."""


def last_user_message(messages: Any) -> Json | None:
    """The rest is not even validated, because the history is toolq's own."""
    latest_first = reversed(messages) if isinstance(messages, list) else ()
    return next(
        (each for each in latest_first if isinstance(each, dict) and each.get("role") == "user"), None
    )


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def file_part(url: str, name: str | None) -> Json:
    """`url` holds the file itself, or names an upload. A token's submission refuses any other address."""
    if upload := _UPLOAD.fullmatch(url):
        return {"type": "file", "file": {"file_id": upload[1]}}
    if url.startswith("data:image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"file_data": url} | ({"filename": name} if name else {})}


def url_of(file_id: str) -> str:
    """The history only links to files, because clients send all of it back with each message."""
    return f"/v1/files/{file_id}/content"


def state_of(turn: Turn) -> Json:
    return {"jobId": turn.job_id, "status": turn.status, "pending": turn.pending, "error": turn.error_code}


def state_of_call(call: ChatCall) -> Json:
    return {"status": call.status, "progress": call.progress}


def event(kind: str, **fields: Any) -> Event:
    return Event("", {"type": kind, **fields})


class PageRenderer(ABC):
    """Keeps the turn as the page has it, so that a protocol can write it again without a discarded text."""

    def __init__(self, job_id: str) -> None:
        self.turn = Turn(job_id)
        self._open_text: int | None = None

    @abstractmethod
    def opening(self) -> Iterable[Event]: ...

    @abstractmethod
    def text_started(self, step: int) -> Event: ...

    @abstractmethod
    def text_added(self, step: int, text: str) -> Event: ...

    @abstractmethod
    def text_ended(self, step: int) -> Event: ...

    @abstractmethod
    def call_changed(self, step: int, call: ChatCall, is_new: bool) -> Iterable[Event]: ...

    @abstractmethod
    def rewritten(self) -> Iterable[Event]:
        """Make the page show `turn` and nothing else of this job."""

    @abstractmethod
    def finished(self, truncated: bool) -> Iterable[Event]: ...

    @abstractmethod
    def failed(self, code: str, message: str) -> Iterable[Event]: ...

    def render(self, item: items.Item) -> Iterator[Event]:
        match item:
            case TextDelta():
                yield from self._add_text(item.step, item.text)
            case TextReset():
                yield from self._discard_text(item.step)
            case items.StepText():
                if not item.text.startswith(self._step(item.step).text):
                    yield from self._discard_text(item.step)
                yield from self._add_text(item.step, item.text[len(self._step(item.step).text) :])
                yield from self._end_text()
            case items.CallStarted(call):
                self._step(call.step).calls[call.id] = new = ChatCall(call.id, call.name, CallStatus.QUEUED)
                yield from self.call_changed(call.step, new, is_new=True)
            case items.CallUpdated():
                yield from self._update_call(item.call_id, item.status, item.progress)
            case items.CallEnded():
                if item.status != "pending":
                    yield from self._update_call(item.call_id, item.status, None)
            case _:
                yield from self._end_text()
                yield from self._end(item)

    def error(self, error: Exception) -> Iterator[Event]:
        if (refused := as_refusal(error)).status == 500:
            log.error("The stream of a chat page failed.", exc_info=error)
        self.turn.pending = refused.status != 404
        yield from self._end_text()
        yield from self.failed(refused.code, _CUT_OFF if self.turn.pending else _NO_ANSWER)

    def _step(self, number: int) -> ChatStep:
        return self.turn.steps.setdefault(number, ChatStep())

    def _add_text(self, step: int, text: str) -> Iterator[Event]:
        if text:
            if self._open_text != step:
                yield from self._end_text()
                self._open_text = step
                yield self.text_started(step)
            self._step(step).text += text
            yield self.text_added(step, text)

    def _end_text(self) -> Iterator[Event]:
        if self._open_text is not None:
            yield self.text_ended(self._open_text)
            self._open_text = None

    def _discard_text(self, step: int) -> Iterator[Event]:
        if self._step(step).text:
            yield from self._end_text()
            self._step(step).text = ""
            yield from self.rewritten()

    def _update_call(self, call_id: str, status: str, progress: Json | None) -> Iterator[Event]:
        number, step = next(each for each in reversed(self.turn.steps.items()) if call_id in each[1].calls)
        old = step.calls[call_id]
        step.calls[call_id] = new = replace(old, status=status, progress=progress or old.progress)
        if new != old:
            yield from self.call_changed(number, new, is_new=False)

    def _end(self, item: items.AwaitsApproval | items.Ending) -> Iterable[Event]:
        turn = self.turn
        match item:
            case items.Answered():
                turn.status = JobStatus.COMPLETED
            case items.Cancelled():
                turn.status = JobStatus.CANCELLED
            case items.Failed():
                turn.status, turn.error_code = JobStatus.FAILED, item.error["code"]
            case items.Declined():
                turn.status, turn.error_code = JobStatus.FAILED, Code.REFUSAL
            case items.AwaitsApproval(call_ids=[]):
                turn.status = JobStatus.QUEUED
            case _:
                turn.status = JobStatus.REQUIRES_ACTION
        statuses = {call.status for step in turn.steps.values() for call in step.calls.values()}
        turn.pending = not {turn.status, *statuses} <= set(FINAL)
        if turn.error_code:
            return self.failed(turn.error_code, _NO_ANSWER)
        return self.finished(isinstance(item, items.Answered) and item.truncated)
