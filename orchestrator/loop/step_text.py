"""The text that the model has written for an open step, on its way to the job's readers."""

import asyncio
import time
from collections.abc import Callable

from toolq.orchestrator.notices import Notices
from toolq.store.engine.rows import Job

_PIECES_A_SECOND = 1500
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.35
_REMINDER_SECONDS = 5


def pause_between_pieces(streams: int) -> float:
    """A piece costs much the same whatever its size, so a loop with more streams passes on larger ones."""
    pause = streams / _PIECES_A_SECOND
    return min(pause, _LONGEST_PAUSE) if pause >= _SHORTEST_PAUSE else 0


class StepText:
    """Text stays in this process until a reader in another one asks for it."""

    def __init__(self, notices: Notices, job: Job, pause: Callable[[], float]) -> None:
        self._notices, self._pause = notices, pause
        self._heading = ("text", job.id, job.steps + 1, job.claim)
        self._sent: list[str] = []
        self._unsent: list[str] = []
        self._offset = 0
        self._sent_at = self._remind_at = 0.0
        self._is_read_elsewhere = False

    def write(self, text: str) -> None:
        self._unsent.append(text)
        if len(self._unsent) > 1:
            return  # It goes with the piece that is already waiting.
        if (wait := self._sent_at + self._pause() - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(wait, self._send)
        else:
            self._send()

    def replay(self, is_for_elsewhere: bool) -> None:
        """Send a new reader the text so far."""
        self._is_read_elsewhere |= is_for_elsewhere
        if self._sent:
            self._announce(0, "".join(self._sent))

    def _send(self) -> None:
        text, self._unsent, self._sent_at = "".join(self._unsent), [], time.monotonic()
        self._announce(self._offset, text)
        self._sent.append(text)
        self._offset += len(text)
        if not self._is_read_elsewhere and self._sent_at >= self._remind_at:
            # An empty piece shows a reader elsewhere what it lacks. It is repeated, as notices can be lost.
            self._remind_at = self._sent_at + _REMINDER_SECONDS
            self._notices.announce_elsewhere(*self._heading, self._offset, "")

    def _announce(self, offset: int, text: str) -> None:
        announce = self._notices.announce if self._is_read_elsewhere else self._notices.announce_here
        announce(*self._heading, offset, text)
