"""`toolq chat`. In a terminal its prompt is always there, below whatever the conversation is doing."""

import asyncio
import os
import queue
import shlex
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import Unpack

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.data_structures import Size
from prompt_toolkit.output.vt100 import Vt100_Output
from rich.console import Console
from rich.text import Text

from toolq.cli import following, values
from toolq.cli.command import Status
from toolq.cli.terminal import console, line, prose
from toolq.cli.trace import Trace
from toolq.client import ApiError, Client
from toolq.client.fields import JobFields
from toolq.models import FINAL, Event, Job

_FRAME_SECONDS = 0.1
_PROMPT = "› "


def run_chat(client: Client, as_json: bool, **fields: Unpack[JobFields]) -> Status:
    screen, typed = console(stderr=True), sys.stdin.isatty()
    fields["stream"] = following.is_watched(as_json)
    if typed:
        client.tools()  # a wrong address or key should show before anything is typed
        screen.print(line(("Ctrl-C cancels a job, and Ctrl-D leaves.", "dim")))
    try:
        if typed and following.is_watched(as_json) and screen.is_interactive:
            screen.print(line(("What you type during a job steers it.", "dim")))
            return Chat(client, screen, fields).run()
        for prompt in filter(str.strip, _typed_lines(screen) if typed else _piped_lines()):
            job = client.submit(prompt, **fields)
            fields["conversation_id"] = job.conversation_id
            status = following.follow_job(client, job, as_json, own=True)
            if status == Status.REQUIRES_ACTION or (status != Status.OK and not typed):
                return status
    finally:
        if typed and (conversation := fields.get("conversation_id")):
            screen.print(
                line((f"To go on: toolq chat -c {shlex.quote(conversation)}", "dim")), soft_wrap=True
            )
    return Status.OK


def _typed_lines(screen: Console) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` editing and history)
    try:
        while True:
            screen.print()
            # Readline must know the prompt to redraw it, but writes it to stdout.
            text = input("› ") if sys.stdout.isatty() else screen.input("› ")
            screen.print()
            yield text
    except EOFError:
        screen.print()
    except KeyboardInterrupt:
        screen.print()
        raise


def _piped_lines() -> Iterator[str]:
    for data in sys.stdin.buffer:
        yield values.decode(data, "Standard input").rstrip("\r\n")


class Chat:
    def __init__(self, client: Client, screen: Console, fields: JobFields) -> None:
        """It keeps `conversation_id` in `fields`."""
        self._client, self._screen, self._fields = client, screen, fields
        self._events: queue.SimpleQueue[Event | Exception] = queue.SimpleQueue()
        self._following = False
        self._traces: dict[str, Trace] = {}
        """Of the jobs that are open, or that have a call which is."""
        self._showing: dict[str, ExitStack] = {}
        self._needing_someone: set[str] = set()
        output = Vt100_Output(
            sys.stderr, lambda: Size(screen.height, screen.width), os.environ.get("TERM"), enable_cpr=False
        )
        self._session: PromptSession[str | None] = PromptSession(
            self._above_the_cursor, output=output, erase_when_done=True
        )

    def run(self) -> Status:
        self._follow_what_is_under_way()
        while True:
            try:
                text = self._session.prompt(pre_run=self._start_showing_events)
            except EOFError:
                return Status.OK
            except KeyboardInterrupt:
                if not (job_id := self._open_job()):
                    raise
                following.cancel(self._client, job_id, self._screen)
                continue
            if text is None:
                if not self._ask_about_approvals():
                    return Status.REQUIRES_ACTION
            elif text.strip():
                self._send(text)

    def _follow_what_is_under_way(self) -> None:
        if conversation := self._fields.get("conversation_id"):
            latest = list(self._client.jobs(conversation_id=conversation, results=False, limit=20))
            if latest:
                first = next((job for job in reversed(latest) if not job.final), latest[0])
                self._follow(first, since=first.finished_at)

    def _send(self, text: str) -> None:
        self._screen.print(Text.assemble("\n", (_PROMPT, "cyan"), prose(text), "\n"))
        self._fields["if_busy"] = "steer" if self._open_job() else None
        job = self._client.submit(text, **self._fields)
        self._fields["conversation_id"] = job.conversation_id
        self._trace_of(job.id, "queued")
        if not self._following:
            self._follow(job)

    def _follow(self, first: Job, since: datetime | None = None) -> None:
        def read() -> None:
            try:
                for event in self._client.conversation_events(first, from_job=first):
                    if not (since and event.id and datetime.fromisoformat(event.data["at"]) <= since):
                        self._events.put(event)
                raise ApiError(404, "not_found", "The conversation has been deleted.")
            except Exception as error:
                self._events.put(error)

        self._following = True
        threading.Thread(target=read, daemon=True).start()

    def _start_showing_events(self) -> None:
        self._session.app.create_background_task(self._show_events())

    async def _show_events(self) -> None:
        app = self._session.app
        while not app.is_done:
            try:
                with suppress(queue.Empty):
                    while True:
                        self._show(self._events.get_nowait())
            except Exception as error:
                app.exit(exception=error)
                return
            # A question must not take the keys of a message that is being typed.
            if self._needing_someone and not self._session.default_buffer.text:
                app.exit(result=None)
                return
            if self._traces:
                app.invalidate()
            await asyncio.sleep(_FRAME_SECONDS)

    def _show(self, event: Event | Exception) -> None:
        if isinstance(event, Exception):
            raise event
        if not event.event.startswith(("text.", "tool_call.progress")):  # any other may print
            self._session.app.renderer.erase()
            self._session.app.invalidate()
        job_id = event.data["job_id"]
        # An open job's first event is `job.queued`, so any other is of a call that has outlived its job.
        trace = self._trace_of(job_id, "queued" if event.event == "job.queued" else "completed")
        trace.handle(event)
        if following.may_need_someone(event, trace):
            self._needing_someone.add(job_id)
        if trace.status in FINAL:
            if showing := self._showing.pop(job_id, None):
                showing.close()
            if event.event.startswith("job."):
                following.print_ending(Job.model_validate(event.data), self._screen, totals=True)
            if not trace.open_calls:
                del self._traces[job_id]

    def _trace_of(self, job_id: str, status: str) -> Trace:
        if job_id not in self._traces:
            self._traces[job_id] = Trace(self._screen, status, draws_itself=False)
        if status not in FINAL and job_id not in self._showing:
            self._showing[job_id] = ExitStack()
            self._showing[job_id].enter_context(self._traces[job_id].showing(self._client, job_id))
        return self._traces[job_id]

    def _ask_about_approvals(self) -> bool:
        """False if a job is left waiting for someone."""
        while self._needing_someone:
            job_id = self._needing_someone.pop()
            try:
                if job_id in self._traces and not following.ask_approvals(
                    self._client, job_id, self._traces[job_id]
                ):
                    job = self._client.get(job_id)
                    following.print_ending(
                        job, self._screen, True, below=following.awaited_below(self._client, job)
                    )
                    return False
            except KeyboardInterrupt:
                following.cancel(self._client, job_id, self._screen)
        return True

    def _open_job(self) -> str | None:
        return next((job_id for job_id, trace in self._traces.items() if trace.status not in FINAL), None)

    def _above_the_cursor(self) -> ANSI:
        with self._screen.capture() as drawn:
            for trace in self._traces.values():
                self._screen.print(trace)
            self._screen.print(line())
        return ANSI(drawn.get() + _PROMPT)
