"""The part of a history that a request carries, and where to cut it. Nothing here reads or writes anything.

A turn runs from one user's message to the next, so a cut there parts no call from its result. Each cut
frees about half of the room, so that many requests begin alike and a provider's cache serves them.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from toolq.core.message import Message, Origin
from toolq.core.spec import JobSpec
from toolq.orchestrator.loop import summaries
from toolq.orchestrator.loop.attachments import Attached
from toolq.orchestrator.loop.histories import Entry, History, bytes_of, tokens_in, tokens_of
from toolq.settings import Settings
from toolq.store.engine.rows import Job
from toolq.store.jobs.omissions import Kind, Omission

_CLEARED = "[This old result was removed to save space.]"
_CLEARED_BUT_READABLE = '[This old result was removed to save space. toolq_read_result(call_id="{}") has it.]'


class Window:
    def __init__(
        self, job: Job, spec: JobSpec, settings: Settings, history: History, fixed_tokens: int
    ) -> None:
        """`fixed_tokens` are those of the request's tools, instructions and schema."""
        self._job, self._spec, self._settings, self._history = job, spec, settings, history
        self.is_bounded = spec.compact or spec.max_context_tokens is not None
        self.room = (spec.max_context_tokens or tokens_in(settings.max_history_bytes)) - fixed_tokens
        """The tokens that the messages may take."""
        self.start = self.summarized = 0
        self.kept: int | None = None
        self.summary: str | None = None
        self._cleared = 0
        self._refused: set[int] = set()

    def leave_out(self, omissions: Iterable[Omission]) -> None:
        """A job's settings are its own, so it follows only the omissions that it could have made itself."""
        for each in omissions:
            if each.kind == Kind.REFUSED:
                self._refused.add(each.position)
            elif not (self.is_bounded if each.kind == Kind.TRIMMED else self._spec.compact):
                continue
            elif each.kind == Kind.CLEARED:
                self._cleared = each.position
            elif self._spec.compact or each.position <= self._job.turn_start:
                if each.kind == Kind.SUMMARIZED:
                    self.summarized, self.summary = each.position, each.summary
                if each.position > self.start:
                    self.start, self.kept = each.position, each.kept

    def messages(self) -> list[Entry]:
        """Return the request's messages. The history must hold everything from `start` on."""
        return [*self._opening(), *self.shown(self._history.entries)]

    def shown(self, entries: list[Entry]) -> list[Entry]:
        return [self._shown(entry) for entry in entries] if self._cleared or self._refused else entries

    def weight(self, entries: list[Entry]) -> float:
        """Return a size in tokens, raised where needed so that a full window keeps a request's limits."""
        per_byte, least = self._least_weights()
        return sum(max(entry.tokens, len(entry.encoded) * per_byte, least) for entry in entries)

    def exceeds(self, share: float) -> bool:
        if self._history.first > self.start:
            return True
        entries, (per_byte, least) = self.messages(), self._least_weights()
        # Most histories are far from the limit, and this bound on their weight is much quicker to add up.
        at_most = tokens_of(entries) + bytes_of(entries) * per_byte + len(entries) * least
        return at_most > self.room * share and self.weight(entries) > self.room * share

    def _least_weights(self) -> tuple[float, float]:
        """For a byte, and for a message."""
        room = max(self.room, 0)
        return room / self._settings.max_history_bytes, room / self._settings.max_history_messages

    def attachments(self, *, own: bool) -> dict[int, Attached]:
        """Return the request's attachments: those of this job's input, or those of earlier jobs and tools."""
        return {
            entry.position: entry.attached
            for entry in self.messages()
            if entry.attached and self._is_own_input(entry) == own
        }

    def _is_own_input(self, entry: Entry) -> bool:
        return entry.job_id == self._job.id and entry.role != "tool"

    def next_clearing(self) -> Omission | None:
        """Clear old results first if the job's own turn is the long part. The last step's always stay."""
        entries = self.shown(self._history.entries)
        room = self._room_for_turns(entries)
        if self.weight(self._own(entries)) <= room / 2:
            return None
        excess, end, last_step = self.weight(entries) - room / 2, 0, self._last_step()
        for entry in entries:
            if excess <= 0 or entry.position >= last_step:
                break
            if entry.role == "tool" and (note := self._without_result(entry)).tokens < entry.tokens:
                excess, end = excess - self.weight([entry]) + self.weight([note]), entry.position + 1
        return Omission(Kind.CLEARED, end) if end > self._cleared else None

    def next_cut(self) -> Omission | None:
        """Return the cut that leaves nearest to half of the room. System messages and the input stay."""
        entries, turn_start = self.shown(self._history.entries), self._job.turn_start
        room, inside = self._room_for_turns(entries), self._may_cut_own_turn(entries)
        left, last_resort = 0.0, None
        options: list[tuple[float, int]] = []
        for entry in reversed(entries):
            left += 0 if entry.instructs else self.weight([entry])
            if entry.position <= self.start or ((options or last_resort) and left > room):
                break
            if entry.position > turn_start:
                is_boundary = inside and entry.role == "assistant" and entry.position > turn_start + 1
            else:
                is_boundary = entry.role == "user"
            if is_boundary:
                options.append((abs(left - room / 2), entry.position))
            elif entry.position == turn_start:
                last_resort = turn_start  # some providers want a request to begin with the user
        if (position := min(options)[1] if options else last_resort) is None:
            return None
        kept = turn_start if position > turn_start and self._begins_with_user(entries) else None
        return Omission(Kind.TRIMMED, position, self._spec.max_context_tokens or 0, kept)

    def _opening(self) -> list[Entry]:
        history = self._history
        opening = list(history.instructions or ())
        if self.summary:
            opening += [
                history.entry(-1, "", Message(body, Origin.TOOLQ))
                for body in summaries.as_messages(self.summary)
            ]
        if history.kept and history.kept.position == self.kept:
            opening.append(history.kept)
        return self.shown(opening)

    def _shown(self, entry: Entry) -> Entry:
        if entry.role == "tool" and entry.position < self._cleared:
            return min(entry, self._without_result(entry), key=lambda each: each.tokens)
        # A job that is retried sends its own again: the cause may have been mended.
        if entry.attached and entry.position in self._refused and not self._is_own_input(entry):
            noted = Message(entry.attached.without, Origin.TOOLQ, tool_name=entry.tool_name)
            return self._history.entry(entry.position, entry.job_id, noted)
        return entry

    def _without_result(self, entry: Entry) -> Entry:
        [call_id] = entry.call_ids
        note = _CLEARED_BUT_READABLE.format(call_id) if self._spec.reads_results else _CLEARED
        message = Message.result(call_id, entry.tool_name, note)
        return self._history.entry(entry.position, entry.job_id, message)

    def _room_for_turns(self, entries: list[Entry]) -> float:
        return self.room - self.weight([*self._opening(), *(each for each in entries if each.instructs)])

    def _own(self, entries: list[Entry]) -> list[Entry]:
        return entries[max(0, self._job.turn_start - self._history.first) :]

    def _last_step(self) -> int:
        own = self._own(self._history.entries)
        return next((each.position for each in reversed(own) if each.role == "assistant"), 0)

    def _may_cut_own_turn(self, entries: list[Entry]) -> bool:
        """The job's own turn is cut as a last resort, and only if its old steps take the room."""
        own, room = self._own(entries), self._room_for_turns(entries)
        steps = range(self._job.turn_start + 1, self._last_step())
        old = [entry for entry in own if entry.position in steps]
        return self._spec.compact and self.weight(own) > room and self.weight(old) > room / 4

    def _begins_with_user(self, entries: list[Entry]) -> bool:
        first = self._own(entries)[0]
        return first.role == "user" if first.position == self._job.turn_start else self.kept is not None


@dataclass(frozen=True, slots=True)
class UsedCallIds:
    """A model that counts its calls may come again to an id that is in a part which was left out."""

    sent: set[str]
    is_whole: bool

    def __contains__(self, call_id: object) -> bool:
        return call_id in self.sent or (not self.is_whole and len(str(call_id)) < len("call_1000"))
