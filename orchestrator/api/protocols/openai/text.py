"""Which of a job's text is sent on a stream that can take nothing back."""

import time

from toolq.core.errors import Refused

# Text that comes in one burst gains nothing from being streamed, so it waits to be known as the answer.
_BURST_SECONDS = 0.1


class Transcript:
    """Each method gives the text to send next, which may be none.

    What a step wrote before it called workers' tools stays, with a blank line after it. A step that
    is asked again must write what has been sent once more, or the stream fails.
    """

    def __init__(self, job_id: str, hold_bursts: bool = True) -> None:
        self._job_id, self._held_seconds = job_id, _BURST_SECONDS if hold_bursts else 0
        self._step = 0
        self._sent = self._unsent = self._gap = ""
        self._repeated = 0
        """How much of what was sent the open try has written."""
        self._began_at: float | None = None

    @property
    def sent(self) -> str:
        """Of the open step."""
        return self._sent

    def add(self, step: int, text: str) -> str:
        self._turn_to(step)
        self._unsent += text
        if self._began_at is None:
            self._began_at = time.monotonic()
        return self._release() if time.monotonic() - self._began_at >= self._held_seconds else ""

    def reset(self) -> None:
        self._unsent, self._repeated, self._began_at = "", 0, None

    def finish(self, step: int, whole: str) -> str:
        self._turn_to(step)
        if not whole.startswith(self._sent):
            raise self._changed()
        self._unsent, self._repeated = whole, 0
        return self._release()

    def _turn_to(self, step: int) -> None:
        if step != self._step:
            self._step, self._gap, self._sent = step, "\n\n" if self._sent else self._gap, ""
            self.reset()

    def _release(self) -> str:
        text, self._unsent = self._unsent, ""
        known = self._sent[self._repeated : self._repeated + len(text)]
        if not text.startswith(known):
            raise self._changed()
        self._repeated += len(text)
        if not (new := text[len(known) :]):
            return ""
        self._sent += new
        gap, self._gap = self._gap, ""
        return gap + new

    def _changed(self) -> Refused:
        message = (
            "The model broke off, and its next try began differently, so the text so far is void. "
            f"The job goes on: its answer will be at /v1/jobs/{self._job_id}."
        )
        return Refused(502, "answer_changed", message)
