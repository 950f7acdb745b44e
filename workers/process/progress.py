"""Passes on what tools say with `ctx.progress`: the latest of each call, about once a second."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from toolq.core.outcome import Progress
from toolq.tools.decorator import PROGRESS_LISTENERS
from toolq.workers.process.protocol import Progressed, Run

_INTERVAL = 1.0


class ProgressReporter:
    def __init__(self) -> None:
        self.send: Callable[[Progressed], object] = lambda _: None
        """The reporter calls this on its own thread."""
        self._unsent: dict[str, Progress] = {}
        self._has_news = threading.Event()
        self._first_use = threading.Lock()
        self._pid = os.getpid()

    @contextmanager
    def listening(self, run: Run) -> Iterator[None]:
        listener = PROGRESS_LISTENERS[run.context.call_id] = partial(self._note, run.token)
        try:
            yield
        finally:
            if PROGRESS_LISTENERS.get(run.context.call_id) is listener:  # or a retry has begun beside it
                del PROGRESS_LISTENERS[run.context.call_id]

    def take_last(self, run: Run) -> Progress | None:
        return self._unsent.pop(run.token, None)

    def _note(self, token: str, progress: Progress) -> None:
        self._unsent[token] = progress
        if not self._has_news.is_set() and os.getpid() == self._pid:  # a tool's own child has no claim
            self._has_news.set()
            if self._first_use.acquire(blocking=False):
                threading.Thread(target=self._send_for_ever, name="progress", daemon=True).start()

    def _send_for_ever(self) -> None:
        while self._has_news.wait():
            self._has_news.clear()
            for token in list(self._unsent):
                if progress := self._unsent.pop(token, None):
                    self.send(Progressed(token, progress))
            time.sleep(_INTERVAL)
