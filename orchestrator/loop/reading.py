"""Reads the part of a history that a step lacks: from the end, a page at a time, in the store's threads."""

from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from toolq.core.model_failure import FailureKind
from toolq.orchestrator.loop import files
from toolq.orchestrator.loop.histories import BYTES_PER_TOKEN, Entry, History, bytes_of
from toolq.orchestrator.loop.window import Window
from toolq.orchestrator.providers.types import ModelFailure
from toolq.orchestrator.runtime import StoreThreads, until_stored
from toolq.settings import Settings
from toolq.store.conversations import pages
from toolq.store.conversations.history import StoredMessage
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store

T = TypeVar("T")

_LEAST_PAGE_BYTES = 16 * 1024
# Stored text is ASCII, and the escape of a character takes up to three times its bytes in a request.
_MOST_STORED_PER_SENT = 3


class ClaimLost(Exception):
    """The job has ended or is another loop's, so there is nothing left to do for this step."""


class TooLarge(ModelFailure):
    def __init__(self, limit: str, most: int) -> None:
        super().__init__(f"The history is past {limit} ({most:,}).", FailureKind.TOO_LONG)


class Reader:
    def __init__(self, threads: StoreThreads, settings: Settings, job: Job, history: History) -> None:
        self._threads, self._settings, self._job, self._history = threads, settings, job, history

    async def fill(self, window: Window) -> None:
        """Have the history reach back to the window's start, or until it has more than there is room for."""
        history, end = self._history, self._job.message_count
        history.drop_before(window.start)
        if history.first > window.start or history.end < end:
            if not window.is_bounded:
                self._check(end, 0)
            await self._read_back(window)
        if history.instructions is None:
            found: list[Entry] = []
            async for page in self.backwards(0, history.first, self._entry, read=pages.last_instructions):
                found[:0] = [entry for entry in page if entry.instructs]
                self.check(found)
            history.instructions = found
        if (kept := window.kept) is not None and not (history.kept and history.kept.position == kept):
            [history.kept] = await self._page(kept, kept + 1, self._entry)

    def check(self, entries: list[Entry]) -> None:
        self._check(len(entries), bytes_of(entries))

    async def backwards(
        self,
        start: int,
        end: int,
        convert: Callable[[StoredMessage], T],
        read: Callable[..., list[StoredMessage]] = pages.last_messages,
    ) -> AsyncIterator[list[T]]:
        """Yield the pages, the last one first."""
        while end > start:
            page = await self._read(read, start, end, lambda stored: (stored.position, convert(stored)))
            if not page:
                return
            end = page[0][0]
            yield [converted for _, converted in page]

    async def _read_back(self, window: Window) -> None:
        history = self._history
        cached = history.copy(history.end)
        history.start_again(self._job.message_count)
        count, size, weight, is_measured = 0, 0, 0.0, False
        while history.first > window.start:
            if cached.entries and history.first == cached.end:
                page, history.instructions = cached.entries, cached.instructions
            elif window.is_bounded and weight > window.room and history.first <= self._job.turn_start:
                break
            else:
                self._check(count, size)
                if count and not (window.is_bounded or is_measured):  # one page was not enough
                    await self._check_stored()
                    is_measured = True
                start = cached.end if cached.entries and cached.end < history.first else window.start
                wanted = max(_LEAST_PAGE_BYTES, int(window.room - weight) * BYTES_PER_TOKEN)
                page = await self._page(start, history.first, self._entry, wanted)
            history.prepend(page)
            shown = window.shown(page)
            count, size = count + len(page), size + sum([len(entry.encoded) for entry in shown])
            weight += window.weight(shown) if window.is_bounded else 0

    async def _check_stored(self) -> None:
        """Refuse what is surely too large before the rest of it is read."""
        key, end = self._job.conversation_key, self._job.message_count
        stored = await until_stored(lambda: self._threads.call(pages.stored_size, key, 0, end))
        self._check(0, stored // _MOST_STORED_PER_SENT)

    def _check(self, count: int, size: int) -> None:
        if count > (most := self._settings.max_history_messages):
            raise TooLarge("TOOLQ_MAX_HISTORY_MESSAGES", most)
        if size > (most := self._settings.max_history_bytes):
            raise TooLarge("TOOLQ_MAX_HISTORY_BYTES", most)

    def _entry(self, stored: StoredMessage) -> Entry:
        history, message = self._history, stored.message
        if message.file_bytes:
            room = self._settings.max_history_bytes * 3 // 4
            message = files.for_model(self._threads.store, message, history.api, room, history.names_files)
        return history.entry(stored.position, stored.job_id, message)

    async def _page(
        self, start: int, end: int, convert: Callable[[StoredMessage], T], size: int = pages.PAGE_BYTES
    ) -> list[T]:
        if page := await self._read(pages.last_messages, start, end, convert, size):
            return page
        raise ClaimLost  # the conversation has been deleted

    async def _read(
        self,
        read: Callable[..., list[StoredMessage]],
        start: int,
        end: int,
        convert: Callable[[StoredMessage], T],
        size: int = pages.PAGE_BYTES,
    ) -> list[T]:
        def in_thread(store: Store) -> list[T]:
            return list(map(convert, read(store, self._job.conversation_key, start, end, size)))

        return await until_stored(lambda: self._threads.call(in_thread))
