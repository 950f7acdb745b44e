"""A job's output as a response, and as its numbered events. The same items always give the same events."""

import re
from collections.abc import Iterator
from typing import Any, Self

from toolq.core import jsontext
from toolq.core.errors import not_found
from toolq.core.statuses import JobStatus
from toolq.orchestrator.api.events import Event
from toolq.orchestrator.api.live_text import TextDelta, TextReset
from toolq.orchestrator.api.protocols import items
from toolq.orchestrator.api.protocols.openai.errors import describe
from toolq.orchestrator.api.protocols.openai.text import Transcript
from toolq.orchestrator.api.protocols.output import JobOutput
from toolq.store.engine.store import Store
from toolq.store.openai import responses
from toolq.store.queries import reads
from toolq.store.queries.output import Cursor, OutputCall

WORDING = {
    r"^messages:": "input:",
    r"^output_schema:": "text.format:",
    r"^(input: .*)tool message": r"\1function_call_output",
}
_ID = re.compile(r"resp_([0-9a-f]{1,40})_(0|[1-9][0-9]{0,8})")

Events = Iterator[Event]


class ResponseRenderer:
    def __init__(self, tenant: str, stored: responses.StoredResponse, is_json: bool) -> None:
        self.stored, self.request, self._is_json = stored, stored.request, is_json
        self.output = JobOutput(tenant, Cursor(stored.job_id, stored.step, stored.event), with_results=True)
        self.id = f"resp_{stored.job_id.removeprefix('job_')}_{stored.step}"
        self.place = f"/v1/responses/{self.id}" if self.request["store"] else f"/v1/jobs/{stored.job_id}"
        # Deltas are not stored, so they cannot be in a stream that must be the same each time.
        self.has_live_text = self.request["stream"] and not self.request["background"] and not is_json
        self.starting_after = -1
        """The events up to this sequence number are left out."""
        # An item is replaced and never changed, since events that wait to be sent still hold it.
        self._items: list[dict[str, Any]] = []
        self._open_calls: dict[str, int] = {}
        self._open_message: int | None = None
        self._transcript = Transcript(stored.job_id, hold_bursts=False)
        self._ending: dict[str, Any] = {}
        self._event_count = 0

    @classmethod
    def of(cls, store: Store, tenant: str, job_id: str, step: int) -> Self:
        stored = store.first(responses.FIND(tenant=tenant, job_id=job_id, step=step))
        if stored is None:
            raise not_found("response", f"resp_{job_id.removeprefix('job_')}_{step}")
        setup = reads.setup_of(store, tenant, job_id) if stored.agent else None
        is_json = stored.request["text"]["format"]["type"] != "text"
        return cls(tenant, stored, is_json or bool(setup and setup.spec.output_schema is not None))

    @classmethod
    def named(cls, store: Store, tenant: str, given_id: str) -> Self:
        match = _ID.fullmatch(given_id)
        response = cls.of(store, tenant, f"job_{match[1]}", int(match[2])) if match else None
        if response is None or not response.request["store"]:
            raise not_found("response", given_id)
        return response

    def opening(self) -> Events:
        yield from self._emit("created", response=self._view(queued=self.request["background"]))
        yield from self._emit("in_progress", response=self._view(queued=False))

    def render(self, item: items.Item) -> Events:
        match item:
            case TextDelta() if self.has_live_text:
                yield from self._add_text(item.step, self._transcript.add(item.step, item.text))
            case TextReset():
                self._transcript.reset()
            # In JSON, any text but the answer would spoil the output.
            case items.StepText() if (
                item.is_answer or (item.text and not self._is_json) or self._open_message is not None
            ):
                yield from self._add_text(item.step, self._transcript.finish(item.step, item.text))
                status = "incomplete" if item.truncated else "completed"
                yield from self._close_message(status, "final_answer" if item.is_answer else "commentary")
            case items.CallStarted():
                yield from self._start_call(item.call)
            case items.CallEnded():
                yield from self._end_call(item)
            case items.Ending():
                yield from self._end(item)

    def shows_progress(self, event: Event) -> bool:
        return event.name in ("response.output_text.delta", "response.mcp_call.completed")

    def error(self, error: Exception) -> Events:
        if not self._ending:  # Otherwise the last event has said how the response ended.
            body = describe(error, WORDING, self.stored.job_id)[1]
            # It takes no number of its own, so a stream that is resumed after it misses nothing.
            number = max(self.starting_after, self._event_count - 1)
            yield Event("error", body["error"] | body | {"type": "error", "sequence_number": number})

    def whole(self) -> dict[str, Any]:
        return self._view(queued=self.output.job.status == JobStatus.QUEUED)

    def _add_text(self, step: int, text: str) -> Events:
        if self._open_message is None:
            self._open_message = len(self._items)
            yield from self._add_message(step, _text_part(""))
        if text:
            yield from self._tell(
                self._open_message, "output_text.delta", content_index=0, delta=text, logprobs=[]
            )

    def _close_message(self, status: str, phase: str) -> Events:
        if (at := self._open_message) is None:
            return
        text = self._transcript.sent
        self._open_message, self._transcript = None, Transcript(self.stored.job_id, hold_bursts=False)
        yield from self._tell(at, "output_text.done", content_index=0, text=text, logprobs=[])
        yield from self._tell(at, "content_part.done", content_index=0, part=_text_part(text))
        yield from self._finish(at, status=status, content=[_text_part(text)], phase=phase)

    def _refusal(self, text: str) -> Events:
        at, part = len(self._items), {"type": "refusal", "refusal": text}
        yield from self._add_message(self.output.cursor.step + 1, part | {"refusal": ""})
        yield from self._tell(at, "refusal.delta", content_index=0, delta=text)
        yield from self._tell(at, "refusal.done", content_index=0, refusal=text)
        yield from self._tell(at, "content_part.done", content_index=0, part=part)
        yield from self._finish(at, status="completed", content=[part])

    def _start_call(self, call: OutputCall) -> Events:
        """As a `function_call`, a worker's call would be run a second time by the client's own loop."""
        at = self._open_calls[call.id] = len(self._items)
        unset = dict.fromkeys(("output", "error", "approval_request_id"))
        yield from self._add_call({"type": "mcp_call", "id": call.id, "server_label": "toolq"} | unset, call)
        yield from self._tell(at, "mcp_call.in_progress")

    def _clients_call(self, call: OutputCall) -> Events:
        """The call has the form in which the client gave its tool."""
        at, form = len(self._items), self.request.get("tool_forms", {}).get(call.name, {})
        item = {"type": "function_call", "id": call.id.replace("call_", "fc_"), "call_id": call.id} | form
        if item["type"] == "function_call":
            yield from self._add_call(item, call)
            yield from self._finish(at, status="completed")
            return
        text = call.arguments["input"]
        yield from self._add(item | {"input": ""})
        yield from self._tell(at, "custom_tool_call_input.delta", delta=text)
        yield from self._tell(at, "custom_tool_call_input.done", input=text)
        yield from self._finish(at, status="completed", input=text)

    def _end_call(self, ended: items.CallEnded) -> Events:
        at = self._open_calls.pop(ended.call_id)
        if ended.status in ("failed", "cancelled"):
            error = {"type": "mcp_tool_execution_error", "content": ended.answer}
            yield from self._tell(at, "mcp_call.failed")
            yield from self._finish(at, status="failed", error=error)
        else:
            status = "completed" if ended.status == "completed" else "incomplete"
            yield from self._tell(at, "mcp_call.completed")
            yield from self._finish(at, status=status, output=ended.answer)

    def _end(self, ending: items.Ending) -> Events:
        yield from self._close_message("incomplete", "commentary")
        fields: dict[str, Any] = {"status": "completed", "completed_at": int(ending.at)}
        match ending:
            case items.CalledClient():
                for call in ending.calls:
                    yield from self._clients_call(call)
            case items.Declined(filtered=False):
                yield from self._refusal(ending.refusal)
            case items.Declined():
                fields = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
            case items.Answered(truncated=True):
                fields = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            case items.Failed():
                fields = {
                    "status": "failed",
                    "error": {name: ending.error[name] for name in ("code", "message")},
                }
            case items.Cancelled():
                fields = {"status": "cancelled"}
        used = ending.usage
        usage = {
            "input_tokens": used.input_tokens,
            "input_tokens_details": {
                "cached_tokens": used.cached_tokens,
                "cache_write_tokens": used.cache_write_tokens,
            },
            "output_tokens": used.output_tokens,
            "output_tokens_details": {"reasoning_tokens": used.reasoning_tokens},
            "total_tokens": used.total_tokens,
        }
        self._ending = fields | {"usage": usage}
        # OpenAI has no event for a cancelled response.
        name = "incomplete" if fields["status"] == "cancelled" else fields["status"]
        yield from self._emit(name, response=self.whole())

    def _add_message(self, step: int, part: dict[str, Any]) -> Events:
        message_id = f"msg_{self.stored.job_id.removeprefix('job_')}_{step}"
        yield from self._add({"type": "message", "id": message_id, "role": "assistant", "content": []})
        yield from self._tell(len(self._items) - 1, "content_part.added", content_index=0, part=part)

    def _add_call(self, item: dict[str, Any], call: OutputCall) -> Events:
        at, arguments = len(self._items), jsontext.for_model(call.arguments)
        yield from self._add({"name": call.name} | item | {"arguments": ""})
        yield from self._tell(at, f"{item['type']}_arguments.delta", delta=arguments)
        yield from self._tell(
            at, f"{item['type']}_arguments.done", name=self._items[at]["name"], arguments=arguments
        )
        self._items[at] = self._items[at] | {"arguments": arguments}

    def _add(self, item: dict[str, Any]) -> Events:
        self._items.append(item | {"status": "in_progress"})
        return self._emit("output_item.added", output_index=len(self._items) - 1, item=self._items[-1])

    def _finish(self, at: int, **fields: Any) -> Events:
        self._items[at] = self._items[at] | fields
        return self._emit("output_item.done", output_index=at, item=self._items[at])

    def _tell(self, at: int, event: str, **data: Any) -> Events:
        return self._emit(event, item_id=self._items[at]["id"], output_index=at, **data)

    def _emit(self, event: str, **data: Any) -> Events:
        name, number = f"response.{event}", self._event_count
        self._event_count += 1
        if number > self.starting_after:
            yield Event(name, {"type": name, "sequence_number": number, **data})

    def _view(self, queued: bool) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "response",
            "created_at": int(self.stored.created_at),
            "status": "queued" if queued else "in_progress",
            "output": list(self._items),
            **dict.fromkeys(("completed_at", "incomplete_details", "error", "usage")),
            **{name: value for name, value in self.request.items() if name not in ("stream", "tool_forms")},
            **self._ending,
        }


def _text_part(text: str) -> dict[str, Any]:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
