"""A job's events, drawn as they happen: what is settled scrolls by, and what is under way stays below."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from toolq.cli import views
from toolq.cli.terminal import Part, duration, line, prose, signature
from toolq.client import ApiError, Client
from toolq.models import FINAL, Error, Event, Job, ToolCall

_POLL_SECONDS = 2
_SHOWN_CALLS = 6
_ORDINARY_WAITS = ("model", "tool", "worker", "loop")


class Trace:
    def __init__(self, console: Console, status: str = "queued", *, draws_itself: bool = True) -> None:
        self.console, self.status, self._draws_itself = console, status, draws_itself
        self.open_calls: dict[str, ToolCall] = {}
        self._failure: Error | None = None
        self._text = ""
        self._step_text = ""  # the answer, unless calls follow it
        self._delay_reason = ""
        self._updated_at = time.monotonic()
        self._printed = False
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None

    @contextmanager
    def showing(self, client: Client, job: Job | str) -> Iterator[None]:
        done = threading.Event()
        if self.console.is_interactive:
            threading.Thread(target=self._poll, args=(client, job, done), daemon=True).start()
        try:
            self._start()
            yield
        finally:
            done.set()
            self._stop()
        if self._printed:
            self.console.print()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._stop()
        yield
        self._start()

    def handle(self, event: Event) -> None:
        self._updated_at = time.monotonic()
        kind, _, name = event.event.partition(".")
        data = event.data
        if kind == "text":
            self._text = self._text + data["text"] if name == "delta" else ""
        elif kind == "tool_call":
            self._handle_call(event)
        elif kind == "job":
            if self._failure:
                self._print(("↻ ", "yellow"), "The job was retried after ", views.failure(self._failure))
            self.status, self._step_text = name, "" if name in FINAL else self._step_text
            self._failure = Error(**data["error"]) if name == "failed" and data.get("error") else None
        elif event.event == "input.joined":
            self._print_step_text()
            self._print(("↳ ", "cyan"), ("The model has the new message.", "dim"))
        elif event.event == "step.completed":
            self._text, self._step_text = "", data.get("text") or ""
        elif event.event == "step.retrying":
            self._text = ""
            self._print(("↻ ", "yellow"), ("model", "bold"), (f"  {_next_try(event)}", "dim"))
            self._print("  ", views.failure(Error(**data["error"])))
        self._delay_reason = ""

    def __rich__(self) -> Group:
        # Drawn on Rich's thread, so it works on copies.
        calls, mark = list(self.open_calls.values()), self._spinner.render(time.monotonic())
        assert isinstance(mark, Text)
        rows = [
            line(mark, " ", (call.name, "bold"), (f"  {_state(call)}", "dim"), cut=True)
            for call in calls[:_SHOWN_CALLS]
        ]
        if len(calls) > _SHOWN_CALLS:
            rows.append(line((f"  and {len(calls) - _SHOWN_CALLS} more", "dim")))
        if self._text:
            width, height = self.console.size
            tail = Text(prose(self._text[-width * height :])).wrap(self.console, width)
            rows += [Text()] * self._printed + list(tail)[-max(height - 4, 1) :]
        elif self.status not in FINAL and all(call.detached for call in calls):
            rows.append(line(mark, (" queued" if self.status == "queued" else " thinking", "dim")))
        silent = self.status not in FINAL and time.monotonic() - self._updated_at > 3 * _POLL_SECONDS
        if reason := "The orchestrator is not answering. Trying again." if silent else self._delay_reason:
            rows.append(line((f"  {reason}", "yellow")))
        return Group(*rows)

    def _handle_call(self, event: Event) -> None:
        call = ToolCall.model_validate(event.data)
        if not call.detached or call.id not in self.open_calls:
            self._print_step_text()
        known = self.open_calls.get(call.id)
        if known is None and call.status not in FINAL:
            self._print(("→ ", "cyan"), signature(call))
        if call.status in FINAL:
            self.open_calls.pop(call.id, None)
            mark = ("✓ ", "green") if call.status == "completed" else ("✗ ", "red")
            named, timing = signature(call), _timing(call)
            named.truncate(max(self.console.width - len(timing) - 4, 20), overflow="ellipsis")
            self._print(mark, named, (f"  {timing}" if timing else "", "dim"))
            self._print("  ", views.outcome(call))
            return
        self.open_calls[call.id] = call
        if call.status == "queued" and call.error:
            note = f"  attempt {event.data['attempt']} failed, {_next_try(event)}"
            self._print(("↻ ", "yellow"), (call.name, "bold"), (note, "dim"))
            # The attempt has an exception's text, and the call only its type.
            errors = (each.error for each in call.attempts if each.number == event.data["attempt"])
            self._print("  ", views.failure(next(errors, None) or call.error))

    def _print_step_text(self) -> None:
        if self._step_text.strip():
            self.console.print(Text(prose(self._step_text.strip()), "dim italic"))
        self._step_text = ""

    def _start(self) -> None:
        if self.console.is_interactive and self._draws_itself:
            # A Live that is started again erases as many lines as it last drew.
            self._live = Live(self, console=self.console, transient=True, refresh_per_second=10)
            self._live.start(refresh=True)

    def _stop(self) -> None:
        if self._live:
            self._live.stop()

    def _print(self, *parts: Part) -> None:
        self._printed = True
        self.console.print(line(*parts), no_wrap=True, overflow="ellipsis")

    def _poll(self, client: Client, job: Job | str, done: threading.Event) -> None:
        """No event says that nothing is happening, so ask why: a tool may have no worker."""
        with suppress(ApiError, RuntimeError):  # the events' reader reports errors, and closes the client
            while not done.wait(_POLL_SECONDS):
                if time.monotonic() - self._updated_at >= _POLL_SECONDS / 2:
                    waiting = client.get(job).waiting
                    self._updated_at = time.monotonic()
                    unusual = waiting and waiting.reason not in _ORDINARY_WAITS
                    self._delay_reason = waiting.message if waiting and unusual else ""


def _state(call: ToolCall) -> str:
    if call.status == "awaiting_result" and call.attempts:
        return "running elsewhere"
    if call.status != "in_progress":
        return call.status.replace("_", " ")
    if call.progress is None:
        return "running"
    share = "" if call.progress.fraction is None else f"{call.progress.fraction:.0%}  "
    return share + call.progress.message


def _next_try(event: Event) -> str:
    if not event.data.get("retry_at"):
        return "trying again"
    at, retry_at = (datetime.fromisoformat(event.data[name]) for name in ("at", "retry_at"))
    return f"trying again in {duration(at, retry_at)}"


def _timing(call: ToolCall) -> str:
    if call.cached or call.duplicate_of:
        return "cached" if call.cached else "same effect as an earlier call"
    if not call.attempts or not (last := call.attempts[-1]).finished_at:
        return ""
    return duration(last.started_at, last.finished_at) + (
        f", attempt {last.number}" if last.number > 1 else ""
    )
