"""The ends of conversations as one model is sent them, kept between steps so that they are not read again.

A stored history only grows, so a copy is never wrong, only short.
"""

import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter

from cachetools import LRUCache

from toolq.core.message import Message
from toolq.orchestrator.loop import attachments
from toolq.orchestrator.providers.types import Provider
from toolq.store.engine.rows import Job

BYTES_PER_TOKEN = 4
_CAPACITY_BYTES = 32 * 1024 * 1024
_ENTRY_BYTES = 250


@dataclass(slots=True)
class Entry:
    """One message, encoded, with what is needed to decide whether to send it."""

    position: int
    job_id: str
    role: str
    encoded: bytes
    tokens: int
    call_ids: tuple[str, ...] = ()
    """Of the calls that it makes, or of the one that it answers."""
    tool_name: str | None = None
    attached: attachments.Attached | None = None

    @property
    def instructs(self) -> bool:
        return self.role in ("system", "developer")


class History:
    """The messages from `first` to before `end`. A step has a copy of its own."""

    def __init__(self, provider: Provider, model: str) -> None:
        self._provider, self.model = provider, model
        self.first = 0
        self.entries: list[Entry] = []
        """Only this class changes them, since it keeps count of their bytes."""
        self._entry_bytes = 0
        self.instructions: list[Entry] | None = []
        """The system messages before `first`, or None until they have been read."""
        self.kept: Entry | None = None
        """The user's message of a turn that begins before `first`."""
        self.names_files = False
        """Whether each file that came inline has its id beside it."""

    @property
    def api(self) -> str:
        return self._provider.api

    def name_files(self, wanted: bool) -> None:
        """Only a model that can pass a file on needs its id. Messages in the other form are read again."""
        if wanted != self.names_files:
            self.names_files = wanted
            if any(each and each.attached for each in (*self.entries, *(self.instructions or ()), self.kept)):
                self.start_again(0)
                self.instructions, self.kept = [], None

    @property
    def end(self) -> int:
        return self.first + len(self.entries)

    def entry(self, position: int, job_id: str, message: Message) -> Entry:
        encoded, body = self._provider.encode(message, self.model), message.body
        entry = Entry(position, job_id, message.role, encoded, tokens_in(len(encoded)))
        if message.role == "tool":
            entry.call_ids, entry.tool_name = (body["tool_call_id"],), message.tool_name
        elif calls := body.get("tool_calls"):
            entry.call_ids = tuple(call["id"] for call in calls)
        if isinstance(body.get("content"), list) and (found := attachments.found_in(body)):
            # There is no tokenizer that fits every model, so text goes by size and a picture by its area.
            without = self._provider.encode(replace(message, body=found.without), self.model)
            entry.attached, entry.tokens = found, tokens_in(len(without)) + found.tokens
        return entry

    def add(self, position: int, job_id: str, message: Message) -> None:
        """Add messages. Skip one that is here already, would leave a gap, or has files yet to be read."""
        if position == self.end and not message.file_bytes:
            self.entries.append(self.entry(position, job_id, message))
            self._entry_bytes += len(self.entries[-1].encoded)

    def start_again(self, position: int) -> None:
        self.first, self.entries, self.instructions, self._entry_bytes = position, [], None, 0

    def prepend(self, entries: list[Entry]) -> None:
        self.first -= len(entries)
        self.entries[:0] = entries
        self._entry_bytes += bytes_of(entries)
        if self.instructions or not self.first:
            self.instructions = [each for each in self.instructions or () if each.position < self.first]

    def drop_before(self, position: int) -> None:
        if position > self.end:
            self.start_again(position)
        elif (count := position - self.first) > 0:
            if self.instructions is not None:
                self.instructions = self.instructions + [e for e in self.entries[:count] if e.instructs]
            self._entry_bytes -= bytes_of(self.entries[:count])
            self.first, self.entries = position, self.entries[count:]

    def copy(self, end: int) -> "History":
        copied = History(self._provider, self.model)
        copied.names_files = self.names_files
        if self.first <= end:
            copied.first, copied.entries = self.first, self.entries[: end - self.first]
            copied._entry_bytes = self._entry_bytes - bytes_of(self.entries[end - self.first :])
            copied.instructions, copied.kept = self.instructions, self.kept
        return copied

    def for_model(self, provider: Provider, model: str) -> "History":
        """Return this history if it is encoded for that model, or else an empty one."""
        return self if (provider, model) == (self._provider, self.model) else History(provider, model)

    def size(self) -> int:
        others = [*(self.instructions or ()), *filter(None, [self.kept])]
        return self._entry_bytes + bytes_of(others) + (len(self.entries) + len(others) + 4) * _ENTRY_BYTES


def bytes_of(entries: Iterable[Entry]) -> int:
    return sum(map(len, map(attrgetter("encoded"), entries)))


def tokens_of(entries: Iterable[Entry]) -> int:
    return sum(map(attrgetter("tokens"), entries))


def tokens_in(size: int) -> int:
    return size // BYTES_PER_TOKEN


class Histories:
    """Those used last, up to a total size."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._kept: LRUCache[str, History] = LRUCache(_CAPACITY_BYTES, History.size)
        self._lock = threading.Lock()

    def of(self, job: Job) -> History:
        """The history is encoded for the model that last answered, which may not be the next one asked."""
        with self._lock:
            kept = self._kept.get(job.conversation_key)
        return kept.copy(job.message_count) if kept else History(self._provider, job.model)

    def keep(self, job: Job, history: History) -> None:
        self.forget(job.conversation_key)
        with self._lock, suppress(ValueError):  # one that is larger than the whole cache is not kept
            self._kept[job.conversation_key] = history

    def forget(self, conversation_key: str) -> None:
        with self._lock:
            self._kept.pop(conversation_key, None)
