"""What comes before and after every call in a tool process, isolated or shared."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import psutil

from toolq import logs
from toolq.core.outcome import Verdict
from toolq.settings import MIB
from toolq.tracing import open_tracer
from toolq.workers import monitoring
from toolq.workers.process import family
from toolq.workers.process.progress import ProgressReporter
from toolq.workers.process.protocol import Finished, Run, Setup
from toolq.workers.sources.results import with_files, within_limit
from toolq.workers.sources.runnable import Runnable

_MOST_ZOMBIES = 100


class Calls:
    def __init__(self, tools: dict[str, Runnable], setup: Setup) -> None:
        self.tools, self.options = tools, setup.options
        self._max_result_bytes = setup.settings.max_result_bytes
        self._max_file_bytes = setup.settings.max_file_bytes
        self._process = psutil.Process()
        self.progress = ProgressReporter()
        self._tracer = open_tracer()
        if self._tracer:
            self._tracer.adopt_other_spans()

    @contextmanager
    def within(self, run: Run) -> Iterator[None]:
        """Give the call's ids to whatever the tool logs, traces or reports."""
        with (
            logs.about(job_id=run.context.job_id, call_id=run.context.call_id),
            self.progress.listening(run),
            run.files.in_use(),
            monitoring.sentry_scope(run.tool, run.context),
            self._tracer.inside(run.span) if self._tracer else nullcontext(),
        ):
            yield

    def finished(self, run: Run, outcome: Verdict | None) -> Finished:
        if os.getpid() != self._process.pid:
            os._exit(0)  # the tool forked, and this copy has no claim
        outcome = outcome and with_files(outcome, run.files, self._max_file_bytes)
        return Finished(
            run.token,
            outcome and within_limit(outcome, self._max_result_bytes),
            self._reason_to_retire(),
            self.progress.take_last(run),
        )

    def close(self) -> None:
        if self._tracer:
            self._tracer.close()

    def _reason_to_retire(self) -> str | None:
        if (most := self.options.max_memory) and (size := self._process.memory_info().rss // MIB) > most:
            return f"it has grown to {size} MB, and --max-memory is {most}"
        if family.count_zombies() > _MOST_ZOMBIES:
            return "its tools have left many ended processes that nothing waits for"
        return None
