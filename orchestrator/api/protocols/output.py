"""The one view of a job's output. The same stored events always give the same items.

An output runs from its cursor to the job's end, or to a step that calls the client's own tools.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.events import StoredEvent
from toolq.core.route import Route
from toolq.core.usage import Usage
from toolq.orchestrator.api.live_text import LiveText
from toolq.orchestrator.api.protocols import items
from toolq.orchestrator.api.protocols.items import Item
from toolq.orchestrator.loop.decision import REFUSED
from toolq.orchestrator.providers.openai.replies import FILTERED
from toolq.orchestrator.providers.openai.wire import parse_or_none
from toolq.store.engine.store import Store
from toolq.store.queries.output import Cursor, OutputCall, OutputJob, Page, page_after
from toolq.store.queries.reads import Transition

_CALL_ENDS: dict[str, Literal["completed", "failed", "cancelled", "pending"]] = {
    "tool_call.completed": "completed",
    "tool_call.failed": "failed",
    "tool_call.cancelled": "cancelled",
    "tool_call.detached": "pending",
}
_JOB_ENDS = ("job.completed", "job.failed", "job.cancelled")


class JobOutput:
    job: OutputJob
    """The job as it was at the last page."""

    def __init__(self, tenant: str, cursor: Cursor, *, with_results: bool = False) -> None:
        """`with_results` adds calls' answers, and so holds the client's calls back until the others end."""
        self.tenant, self.cursor, self._with_results = tenant, cursor, with_results
        self.ending: items.Ending | None = None
        self._usage = Usage()
        self._children: dict[str, OutputCall] = {}
        self._open_calls: dict[str, None] = {}
        self._clients_calls: list[OutputCall] = []
        self._last_message: dict[str, Any] = {}
        self._last_position = 0

    @property
    def has_more(self) -> bool:
        """Whether another page is known to be stored."""
        return not self.ending and self.cursor.event < self.job.event_count

    def read(self, store: Store) -> list[Item]:
        """Return all the items that have been stored since the last read."""
        found = list(self.take(self.fetch(store)))
        while self.has_more:
            found += self.take(self.fetch(store))
        return found

    def fetch(self, store: Store) -> Page:
        """Read the next page. It changes nothing, so it can be called again after an error."""
        return page_after(store, self.tenant, self.cursor, self._with_results)

    def take(self, page: Page, live_text: LiveText | None = None) -> Iterator[Item]:
        self.job = page.job
        self._children |= {call.id: call for call in page.calls if call.child_usage}
        for transition in page.transitions:
            yield from self._take_transition(page, transition, live_text)
            if self.ending:
                yield self.ending
                return
        if page.approvals and not self.has_more:
            yield items.AwaitsApproval(page.approvals)

    def _take_transition(self, page: Page, told: Transition, live_text: LiveText | None) -> Iterator[Item]:
        # A failure is no ending once the job has been retried.
        is_last = self.job.finished_at is not None and told.at >= self.job.finished_at
        end = next((event for event in told.items if is_last and event["event"] in _JOB_ENDS), None)
        for event in told.items:
            name, call_id = event["event"], event.get("call_id", "")
            if name == "step.completed" and event["step"] > self.cursor.step:
                text = self._take_step(page, event, end)
                yield from live_text.before(event, text.text) if live_text else ()
                yield text
                yield from self._start_calls(page, told)
            elif call_id in self._open_calls and name in _CALL_ENDS:
                del self._open_calls[call_id]
                yield items.CallEnded(call_id, _CALL_ENDS[name], page.answers.get(call_id))
            elif call_id in self._open_calls:
                status = event.get("status", name.removeprefix("tool_call."))
                yield items.CallUpdated(call_id, status, event.get("progress"))
            elif live_text and name != "step.completed":
                yield from live_text.before(event, "")
        self.cursor = replace(self.cursor, event=told.last)
        if end:
            self.ending = self._ending(end, told.at)
        elif self._clients_calls and not (self._with_results and self._open_calls):
            # A sub-agent that was called beside them may still run, so it counts in the next output.
            usage = self._usage_up_to(self.cursor.step - 1)
            self.ending = items.CalledClient(told.at, usage, self._clients_calls, self._last_position)
        if self.ending:
            yield from (items.CallEnded(each, "pending", None) for each in self._open_calls)

    def _take_step(self, page: Page, event: StoredEvent, end: StoredEvent | None) -> items.StepText:
        step = event["step"]
        self.cursor = replace(self.cursor, step=step)
        self._usage += page.usage.get(step, Usage())
        self._last_message, self._last_position = page.messages[step], event["position"]
        text = self._last_message["content"] or ""
        is_answer = end is not None and end["event"] == "job.completed"
        if is_answer and self.job.parsed is not None and parse_or_none(text) is None:
            text = jsontext.dumps(self.job.parsed)  # No SDK reads JSON in a code fence or after thinking.
        elif end and text == _refusal(end):
            text = ""
        return items.StepText(step, text, is_answer, is_answer and self.job.truncated)

    def _start_calls(self, page: Page, told: Transition) -> Iterator[Item]:
        # A client's call with bad arguments is never asked for, since the model has been told at once.
        asked = {event["call_id"] for event in told.items if event["event"] == "tool_call.awaiting_result"}
        for call in page.calls:
            if call.step == self.cursor.step and call.route != Route.CLIENT:
                self._open_calls[call.id] = None
                yield items.CallStarted(call)
            elif call.id in asked:
                self._clients_calls.append(call)

    def _ending(self, end: StoredEvent, at: float) -> items.Ending:
        usage = self._usage_up_to(self.cursor.step)
        if end["event"] == "job.completed":
            made = [] if self.job.truncated else self._last_message.get("tool_calls")
            return items.Answered(at, usage, self.job.truncated, made[0]["function"] if made else None)
        if (refusal := _refusal(end)) is not None:
            return items.Declined(at, usage, refusal, filtered=refusal == FILTERED)
        return items.Failed(at, usage, end["error"]) if end["error"] else items.Cancelled(at, usage)

    def _usage_up_to(self, step: int) -> Usage:
        children = (call for call in self._children.values() if call.step <= step)
        return sum((Usage(*call.child_usage or ()) for call in children), self._usage)


def _refusal(end: StoredEvent) -> str | None:
    error = end["error"]
    return str(error["message"]).removeprefix(REFUSED) if error and error["code"] == Code.REFUSAL else None
