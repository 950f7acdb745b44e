"""A job's output as a chat completion: whole, or as the chunks of a stream. Workers' calls stay out of it."""

import time
from collections.abc import Iterator
from typing import Any

from toolq.core import jsontext
from toolq.orchestrator.api.events import DONE, Event
from toolq.orchestrator.api.live_text import TextDelta, TextReset
from toolq.orchestrator.api.protocols import items
from toolq.orchestrator.api.protocols.openai.errors import describe
from toolq.orchestrator.api.protocols.openai.text import Transcript
from toolq.store.queries.output import Cursor

WORDING = {r"^output_schema:": "response_format:"}


class ChatRenderer:
    _ending: items.Ending

    def __init__(self, cursor: Cursor, model: str, *, live_text: bool, include_usage: bool) -> None:
        self.place = f"/v1/jobs/{cursor.job_id}"
        self._job_id, self._live_text, self._include_usage = cursor.job_id, live_text, include_usage
        self._head = {
            "id": f"chatcmpl-{cursor.job_id}-{cursor.step}",
            "created": int(time.time()),
            "model": model,
        }
        self._transcript = Transcript(cursor.job_id)
        self._last = items.StepText(cursor.step, "", is_answer=False, truncated=False)

    def opening(self) -> Iterator[Event]:
        yield self._delta({"role": "assistant", "content": None})

    def render(self, item: items.Item) -> Iterator[Event]:
        match item:
            case TextDelta() if self._live_text:
                if text := self._transcript.add(item.step, item.text):
                    yield self._delta({"content": text})
            case TextReset():
                self._transcript.reset()
            case items.StepText():
                self._last = item
            case items.Answered() | items.CalledClient() | items.Declined():
                self._ending = item
                yield from self._closing()

    def shows_progress(self, event: Event) -> bool:
        return bool(event.data.get("choices") and event.data["choices"][0]["delta"].get("content"))

    def error(self, error: Exception) -> Iterator[Event]:
        yield Event("", describe(error, WORDING, self._job_id)[1])

    def whole(self) -> dict[str, Any]:
        finish_reason, extras = _finish(self._ending)
        content = self._last.text or (None if extras else "")
        message = {"role": "assistant", "content": content, "refusal": None} | extras
        return self._head | {
            "object": "chat.completion",
            "created": int(self._ending.at),
            "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish_reason}],
            "usage": self._usage(),
        }

    def _closing(self) -> Iterator[Event]:
        finish_reason, extras = _finish(self._ending)
        rest = self._transcript.finish(self._last.step, self._last.text)
        if rest or not (self._last.text or extras):
            yield self._delta({"content": rest})
        for index, call in enumerate(extras.pop("tool_calls", ())):
            yield self._delta({"tool_calls": [{"index": index, **call}]})
        if extras:
            yield self._delta(extras)
        yield self._delta({}, finish_reason)
        if self._include_usage:
            yield self._chunk(choices=[], usage=self._usage())
        yield DONE

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> Event:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return self._chunk(choices=[choice], **({"usage": None} if self._include_usage else {}))

    def _chunk(self, **fields: Any) -> Event:
        return Event("", self._head | {"object": "chat.completion.chunk"} | fields)

    def _usage(self) -> dict[str, Any]:
        usage = self._ending.usage
        return {
            "prompt_tokens": usage.input_tokens,
            "prompt_tokens_details": {
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "completion_tokens": usage.output_tokens,
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            "total_tokens": usage.total_tokens,
        }


def _finish(ending: items.Ending) -> tuple[str, dict[str, Any]]:
    """Return the finish reason, and what the message has beside its content."""
    match ending:
        case items.CalledClient():
            calls = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": jsontext.for_model(call.arguments)},
                }
                for call in ending.calls
            ]
            return "tool_calls", {"tool_calls": calls}
        case items.Declined():
            return "content_filter" if ending.filtered else "stop", {"refusal": ending.refusal}
        case items.Answered(truncated=True):
            return "length", {}
        case items.Answered(function_call=dict()):
            return "function_call", {"function_call": ending.function_call}
    return "stop", {}
