"""A response, made from its job's stored events. The same events always give the same numbered stream.

It runs from the step after which its request came, to the job's end or to a step that calls the client's
tools. There it first waits for the workers' calls of that step, so that it ends with no item open.
"""

import re
from itertools import groupby
from operator import itemgetter
from typing import Any, Self

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.errors import not_found
from toolq.core.route import Route
from toolq.core.statuses import JobStatus
from toolq.core.usage import Usage
from toolq.database.sql import Record
from toolq.orchestrator.api.compat.text import Transcript
from toolq.orchestrator.api.responses.wire import OutputWriter
from toolq.orchestrator.loop.decision import REFUSED
from toolq.orchestrator.providers.openai.replies import FILTERED
from toolq.orchestrator.providers.openai.wire import parse_or_none
from toolq.store.engine.store import Store
from toolq.store.jobs import responses
from toolq.store.queries import reads

_ID = re.compile(r"resp_([0-9a-f]{1,40})_(0|[1-9][0-9]{0,8})")
_TRANSITIONS_AT_ONCE = 200
_CALL_ENDS = {
    "tool_call.completed": "completed",
    "tool_call.failed": "failed",
    "tool_call.cancelled": "failed",
    "tool_call.detached": "incomplete",
}
_JOB_ENDS = ("job.completed", "job.failed", "job.cancelled")


def response_id(job_id: str, after_step: int) -> str:
    return f"resp_{job_id.removeprefix('job_')}_{after_step}"


class Output:
    job: Record
    """As it was at the last read."""

    def __init__(self, tenant: str, stored: Record, is_json: bool) -> None:
        self.job_id, self.after_step = stored["job_id"], stored["step"]
        self.id = response_id(self.job_id, self.after_step)
        self.request: dict[str, Any] = stored["request"]
        self.writer = OutputWriter()
        self.seen = 0
        """How many of the job's events it has taken in."""
        self.last_step: Record = {"step": self.after_step}
        self.clients_calls: list[Record] = []
        self.ending: dict[str, Any] = {}
        self._tenant, self._created_at, self._is_json = tenant, int(stored["created_at"]), is_json
        self._usage = Usage()
        self._open_calls: dict[str, int] = {}
        self._open_message: int | None = None
        self._transcript = Transcript(self.job_id, hold_bursts=False)
        self.writer.emit(
            "created", response=self._view("queued" if self.request["background"] else "in_progress")
        )
        self.writer.emit("in_progress", response=self._view("in_progress"))

    @classmethod
    def of(cls, store: Store, tenant: str, job_id: str, after_step: int) -> Self:
        """With nothing read yet."""
        stored = responses.find(store, tenant, job_id, after_step)
        if stored is None:
            raise not_found("response", response_id(job_id, after_step))
        setup = reads.setup_of(store, tenant, job_id) if stored["agent"] else None
        is_json = stored["request"]["text"]["format"]["type"] != "text"
        return cls(tenant, stored, is_json or bool(setup and setup.spec.output_schema is not None))

    @classmethod
    def named(cls, store: Store, tenant: str, given_id: str) -> Self:
        match = _ID.fullmatch(given_id)
        output = cls.of(store, tenant, f"job_{match[1]}", int(match[2])) if match else None
        if output is None or not output.request["store"]:
            raise not_found("response", given_id)
        return output

    @property
    def has_live_text(self) -> bool:
        return bool(self.request["stream"]) and not self.request["background"] and not self._is_json

    def view(self) -> dict[str, Any]:
        return self._view("queued" if self.job["status"] == JobStatus.QUEUED else "in_progress")

    def read(self, store: Store) -> Self:
        """Take in what has been stored since. After an error it can be called again."""
        while not self.ending:
            found = reads.job_with_events(store, self._tenant, self.job_id, self.seen, _TRANSITIONS_AT_ONCE)
            if found is None:
                raise not_found("response", self.id)
            self.job = found[0]
            self._take(store, [event for event in found[1] if event["number"] <= self.job["event_count"]])
            if self.seen >= self.job["event_count"] or not found[1]:
                break
        return self

    def add_text(self, step: int, text: str) -> None:
        """From the model as it writes. That of a step which has been read is in the output already."""
        if step > self.last_step["step"]:
            self.writer.add_text(self._message_of(step), self._transcript.add(step, text))

    def reset_text(self, step: int) -> None:
        if step > self.last_step["step"]:
            self._transcript.reset()

    def _take(self, store: Store, events: list[Record]) -> None:
        steps = [e for e in events if e["event"] == "step.completed" and e["step"] > self.after_step]
        messages, calls = responses.steps(store, self.job, steps)
        if len(messages) < len(steps):
            raise not_found("response", self.id)
        ended = [event["call_id"] for event in events if event["event"] in _CALL_ENDS]
        answers = responses.answers(store, self._tenant, ended)

        for at, grouped in groupby(events, itemgetter("at")):
            transition = list(grouped)
            end = next(filter(self._ends_job, transition), None)
            asked = {e["call_id"] for e in transition if e["event"] == "tool_call.awaiting_result"}
            for event in transition:
                if event["event"] == "step.completed" and event["step"] > self.after_step:
                    its_end = end if end and end["step"] == event["step"] + 1 else None
                    self._take_step(event, messages[event["position"]]["message"], its_end)
                    self._open([call for call in calls if call["step"] == event["step"]], asked)
                elif event["event"] in _CALL_ENDS and event["call_id"] in self._open_calls:
                    call = answers.get(event["call_id"], {})
                    self._usage += Usage(*call.get("child_usage") or ())
                    index = self._open_calls.pop(event["call_id"])
                    self.writer.close_workers_call(index, _CALL_ENDS[event["event"]], call.get("answer"))
            self.seen = transition[-1]["number"]
            if end:
                self._take_end(end)
            elif self.clients_calls and not self._open_calls:
                for call in self.clients_calls:
                    self.writer.clients_call(call)
                self._end("completed", completed_at=int(at))
            if self.ending:
                return

    def _ends_job(self, event: Record) -> bool:
        """A failure does not, once the job has been retried."""
        finished_at = self.job["finished_at"]
        return event["event"] in _JOB_ENDS and finished_at is not None and event["at"] >= finished_at

    def _take_step(self, step: Record, message: dict[str, Any], end: Record | None) -> None:
        self.last_step = step
        self._usage += Usage(*step["usage"], *step.get("more_usage", ()))
        text, is_answer = message["content"] or "", end is not None and end["event"] == "job.completed"
        if is_answer and self.job["parsed"] is not None and parse_or_none(text) is None:
            text = jsontext.dumps(self.job["parsed"])  # no SDK reads JSON in a code fence, or after thinking
        # Any text but the answer would spoil JSON.
        is_shown = is_answer or (text and not self._is_json and text != _refusal(end))
        if is_shown or self._open_message is not None:
            at = self._message_of(step["step"])
            self.writer.add_text(at, self._transcript.finish(step["step"], text))
            status = "incomplete" if is_answer and self.job["truncated"] else "completed"
            self.writer.close_message(at, text, status, "final_answer" if is_answer else "commentary")
        self._open_message, self._transcript = None, Transcript(self.job_id, hold_bursts=False)

    def _open(self, calls: list[Record], asked: set[str]) -> None:
        for call in calls:
            if call["route"] != Route.CLIENT:
                self._open_calls[call["id"]] = self.writer.open_workers_call(call)
            elif call["id"] in asked:  # or its arguments were bad, and the model has been told
                self.clients_calls.append(call)

    def _take_end(self, end: Record) -> None:
        self.clients_calls = []
        for at in self._open_calls.values():
            self.writer.close_workers_call(at, "incomplete", None)
        if self._open_message is not None:
            self.writer.close_message(self._open_message, self._transcript.sent, "incomplete", "commentary")
        if (refusal := _refusal(end)) == FILTERED:
            self._end("incomplete", incomplete_details={"reason": "content_filter"})
        elif refusal is not None:
            self.writer.refusal(self._message_id(end["step"]), refusal)
            self._end("completed", completed_at=int(end["at"]))
        elif end["event"] != "job.completed":
            self._end(end["event"].removeprefix("job."), error=end["error"])
        elif self.job["truncated"]:
            self._end("incomplete", incomplete_details={"reason": "max_output_tokens"})
        else:
            self._end("completed", completed_at=int(end["at"]))

    def _end(self, status: str, **fields: Any) -> None:
        usage = {
            "input_tokens": self._usage.input_tokens,
            "input_tokens_details": {
                "cached_tokens": self._usage.cached_tokens,
                "cache_write_tokens": self._usage.cache_write_tokens,
            },
            "output_tokens": self._usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": self._usage.reasoning_tokens},
            "total_tokens": self._usage.total_tokens,
        }
        self.ending = {"status": status, "usage": usage, **fields}
        # OpenAI has no event for a cancelled response.
        self.writer.emit("incomplete" if status == "cancelled" else status, response=self._view(status))

    def _message_of(self, step: int) -> int:
        if self._open_message is None:
            self._open_message = self.writer.open_message(self._message_id(step))
        return self._open_message

    def _message_id(self, step: int) -> str:
        return f"msg_{self.job_id.removeprefix('job_')}_{step}"

    def _view(self, status: str) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "response",
            "created_at": self._created_at,
            "status": status,
            "output": list(self.writer.items),
            **dict.fromkeys(("completed_at", "incomplete_details", "error", "usage")),
            **{name: value for name, value in self.request.items() if name != "stream"},
            **self.ending,
        }


def _refusal(end: Record | None) -> str | None:
    error = end["error"] if end else None
    return str(error["message"]).removeprefix(REFUSED) if error and error["code"] == Code.REFUSAL else None
