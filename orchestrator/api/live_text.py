"""The model's text as one reader gets it: each piece once, and in step with the job's stored events."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from toolq.core.events import StoredEvent
from toolq.orchestrator.api.watches import Text
from toolq.orchestrator.notices import Notices

_MOST_UNMERGED = 32


@dataclass(frozen=True, slots=True)
class TextDelta:
    """More of the text that the model is writing."""

    job_id: str
    step: int
    text: str


@dataclass(frozen=True, slots=True)
class TextReset:
    """The step's text so far is void, because its request failed or its job ended."""

    job_id: str
    step: int


TextEvent = TextDelta | TextReset


class LiveText:
    def __init__(self, notices: Notices, job_id: str, streams: bool, steps_done: int | None = None) -> None:
        """`steps_done` is None while the reader is catching up, and gets no text."""
        self.job_id, self.streams = job_id, streams
        self._notices, self._steps_done = notices, steps_done
        self._claim = 0
        """Text from an earlier claim than this is void."""
        self._sent = 0
        self._has_caught_up = self._asked_for_replay = False

    def caught_up(self, steps_done: int, is_writing: bool) -> None:
        """The reader has all of the job's stored events, so text that it has missed can be sent again."""
        if not self._has_caught_up and self.streams and is_writing:
            self._ask_for_replay()
        self._steps_done, self._has_caught_up = steps_done, True

    def before(self, item: StoredEvent, text: str) -> Iterator[TextEvent]:
        """Make the text that was sent agree with a stored event. `text` is that of a completed step."""
        name = item["event"]
        if name == "step.completed" and self._steps_done is not None and self.streams:
            yield from self._new_text(Text(item["step"], item["claim"], 0, text))
        elif name in ("job.failed", "job.cancelled") or (
            name == "step.retrying" and item["claim"] >= self._claim
        ):
            yield from self._reset(item["step"])
        if name.startswith("step.") and item["claim"] >= self._claim:
            self._claim, self._sent = item["claim"] + 1, 0

    def take(self, texts: deque[Text]) -> Iterator[TextEvent]:
        """Stops at text for a later step, which must wait for the events before it."""
        if len(texts) > _MOST_UNMERGED:
            _merge(texts)
        while texts and self._steps_done is not None and texts[0].step <= self._steps_done + 1:
            piece = texts.popleft()
            if piece.step > self._steps_done and piece.claim >= self._claim:
                yield from self._new_text(piece)

    def _new_text(self, piece: Text) -> Iterator[TextEvent]:
        if piece.claim != self._claim:
            yield from self._reset(piece.step)
            self._claim = piece.claim
        if piece.offset > self._sent:
            if not piece.text:  # The writer knows of no reader here, whatever was asked before.
                self._asked_for_replay = False
            self._ask_for_replay()
        elif new := piece.text[self._sent - piece.offset :]:
            self._sent += len(new)
            self._asked_for_replay = False
            yield TextDelta(self.job_id, piece.step, new)

    def _reset(self, step: int) -> Iterator[TextEvent]:
        if self._sent:
            self._sent = 0
            yield TextReset(self.job_id, step)

    def _ask_for_replay(self) -> None:
        if not self._asked_for_replay:
            self._asked_for_replay = True
            self._notices.announce("replay", self.job_id, self._notices.origin)


def _merge(texts: deque[Text]) -> None:
    """Join the pieces that follow one another, so that a reader who has fallen behind gets fewer events."""
    for _ in range(len(texts) - 1):
        piece, following = texts.popleft(), texts[0]
        if (piece.step, piece.claim, piece.offset + len(piece.text)) == following[:3]:
            texts[0] = piece._replace(text=piece.text + following.text)
        else:
            texts.append(piece)
    texts.rotate(-1)
