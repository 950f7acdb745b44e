"""Asks the model for a step with as much of the history as fits, and as the provider will take."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import accumulate, chain
from operator import attrgetter

from toolq.core import jsontext
from toolq.core.message import Message, Origin
from toolq.core.model_failure import FailureKind
from toolq.core.usage import Payment
from toolq.orchestrator.loop import attachments, summaries
from toolq.orchestrator.loop.histories import BYTES_PER_TOKEN, Entry, History, tokens_in, tokens_of
from toolq.orchestrator.loop.reading import ClaimLost, Reader
from toolq.orchestrator.loop.window import UsedCallIds, Window
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.orchestrator.runtime import StoreThreads, until_stored
from toolq.settings import Settings
from toolq.store.conversations.history import StoredMessage
from toolq.store.jobs import omissions
from toolq.store.jobs.claims import Claim
from toolq.store.jobs.omissions import Kind, Omission

log = logging.getLogger("toolq.loop")

Ask = Callable[[ModelRequest, Callable[[str], None]], Awaitable[Reply]]

_LEAST_SUMMARY_ROOM = 1000
_MOST_SUMMARY_WORDS = 1000
# No model finds a history of this size too long, so a step does not ask the store for a summary of it.
_SHORT_HISTORY_TOKENS = 1000
# What is older than this many requests can hold is left out of a summary.
_SUMMARY_REQUESTS = 4


def _carrying(request: ModelRequest, entries: list[Entry], is_whole: bool = True) -> ModelRequest:
    used = UsedCallIds(set(chain.from_iterable(map(attrgetter("call_ids"), entries))), is_whole)
    history = list(map(attrgetter("encoded"), entries))
    return replace(request, history=history, history_tokens=tokens_of(entries), used_call_ids=used)


class Fitting:
    """For one step. It leaves the history holding what the last request carried."""

    def __init__(
        self,
        threads: StoreThreads,
        settings: Settings,
        claim: Claim,
        history: History,
        ask: Ask,
        is_fallback: bool = False,
    ) -> None:
        self._threads, self._settings, self._history, self._ask = threads, settings, history, ask
        self._job, self._spec = claim.job, claim.spec
        self._reader = Reader(threads, settings, claim.job, history)
        self._is_fallback = is_fallback
        self._is_last_try = claim.job.model_failures >= settings.model_retries
        self._summaries = 0
        self._knows_omissions, self._has_no_omissions = False, claim.has_no_omissions
        self.unrecorded: list[Payment] = []
        """The replies that it has paid for, and the store has not heard of."""

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """Raises `ModelFailure` or `ClaimLost`."""
        try:
            return await self._ask_until_taken(await self._open(request), request, on_text)
        except ModelFailure as failure:
            if failure.kind == FailureKind.TOO_LONG and self._is_final(failure):
                failure.message = f"{failure.message.rstrip('.')}. {self._advice()}"
                failure.args = (failure.message,)
            raise

    async def _open(self, request: ModelRequest) -> Window:
        spec, fixed = self._spec, 0
        if spec.max_context_tokens:
            fixed = tokens_in(len(jsontext.dumps([request.tools, spec.instructions, spec.output_schema])))
        window = Window(self._job, spec, self._settings, self._history, fixed)
        if window.is_bounded:
            if spec.max_context_tokens or not self._history_is_short():
                window.leave_out(await self._in_force())
            await self._fit(window, request)
        else:
            await self._reader.fill(window)
            if any(entry.attached for entry in self._history.entries):
                window.leave_out(await self._in_force())
        return window

    def _history_is_short(self) -> bool:
        entries = self._history.entries
        so_far = accumulate(entry.tokens for entry in entries)
        return len(entries) == self._job.message_count and all(n < _SHORT_HISTORY_TOKENS for n in so_far)

    def _is_final(self, failure: ModelFailure) -> bool:
        """Whether the job would fail of it. Until then nothing is left out: another try may succeed."""
        return not failure.falls_back and (self._is_last_try or not failure.retryable)

    async def _ask_and_pay(
        self, request: ModelRequest, on_text: Callable[[str], None], summary: int = 0
    ) -> Reply:
        started = time.monotonic()
        paid: Reply | ModelFailure | None = None
        try:
            paid = reply = await self._ask(request, on_text)
            return reply
        except ModelFailure as failure:
            paid = failure
            raise
        finally:
            if paid and paid.usage:
                model, seconds = paid.model or self._job.model, time.monotonic() - started
                self.unrecorded.append(Payment(self._job.claim, model, paid.usage, seconds, summary))

    async def _ask_until_taken(
        self, window: Window, request: ModelRequest, on_text: Callable[[str], None]
    ) -> Reply:
        """Send less in each round. An attachment is left out for good only if leaving it out helped."""
        blamed: list[Omission] = []
        while True:
            sent = window.messages()
            self._reader.check(sent)
            try:
                reply = await self._ask_and_pay(_carrying(request, sent, not window.start), on_text)
            except ModelFailure as failure:
                if not self._is_final(failure):
                    raise
                if failure.kind.is_about_size and await self._shorten(window, request, sent):
                    continue
                if not (suspects := await self._attachments_to_omit(window, failure)):
                    raise
                window.leave_out(suspects)
                blamed += suspects
            else:
                if blamed:
                    await self._record(window, *blamed)
                return reply

    async def _shorten(self, window: Window, request: ModelRequest, sent: list[Entry]) -> bool:
        """Make the next request shorter than one that the provider refused. Says whether it could."""
        if not window.is_bounded:
            return False
        if not self._knows_omissions and (earlier := await self._in_force()):
            window.leave_out(earlier)
            await self._reader.fill(window)
            return True
        window.room = sum(entry.tokens for entry in sent) * 3 // 4
        return await self._fit(window, request)

    async def _attachments_to_omit(self, window: Window, failure: ModelFailure) -> list[Omission]:
        """Choose earlier jobs' attachments to drop. A job's own fail it, and are noted for the next."""
        if not attachments.is_refusal(failure):
            return []
        own = window.attachments(own=True)
        positions = attachments.suspects(failure, window.attachments(own=False), own)
        suspects = [Omission(Kind.REFUSED, position) for position in positions]
        if own.keys() & positions:
            await self._record(window, *suspects)
            return []
        return suspects

    async def _fit(self, window: Window, request: ModelRequest) -> bool:
        """Make room if the window has too little. Says whether it did."""
        await self._reader.fill(window)
        if not window.exceeds(1):
            return False
        if clearing := window.next_clearing() if self._spec.compact else None:
            await self._record(window, clearing)
            await self._reader.fill(window)
            if not window.exceeds(3 / 4):  # or the next step would have to make room again
                return True
        if (cut := window.next_cut()) is None:
            return clearing is not None
        if self._spec.compact:
            try:
                summary = await self._summarize(window, request, cut.position)
                cut = Omission(Kind.SUMMARIZED, cut.position, kept=cut.kept, summary=summary)
            except ModelFailure as failure:
                # Old messages are left out only where no later try would get their summary.
                kind = failure.kind
                if not self._is_final(failure) or kind.is_providers or kind.is_limit:
                    raise
                if kind.is_about_size and window.room > _LEAST_SUMMARY_ROOM:
                    window.room //= 2
                    return await self._fit(window, request)
                log.warning("The summary failed, so old messages are left out. %s", failure.message)
        await self._record(window, cut)
        await self._reader.fill(window)
        return True

    async def _summarize(self, window: Window, request: ModelRequest, end: int) -> str:
        """Summarize from the last summary on, including what was dropped because a summary failed."""
        room = max(window.room, _LEAST_SUMMARY_ROOM) * BYTES_PER_TOKEN
        failures = self._job.model_failures  # one cause is a summary that ran too long
        summary, words = window.summary, min(room // 50, _MOST_SUMMARY_WORDS) * 2 // (2 + min(failures, 6))
        for lines in await self._logs(window.summarized, end, room * 3 // 4):
            asked = summaries.asking_for(summary, lines, words)
            entries = [self._history.entry(-1, "", Message(body, Origin.TOOLQ)) for body in asked]
            plain = ModelRequest(request.model, (), params=summaries.params_for(request.params))
            self._summaries += 1
            reply = await self._ask_and_pay(_carrying(plain, entries), lambda _: None, self._summaries)
            if reply.refusal:
                raise ModelFailure("The model refused to write a summary.", FailureKind.FLAGGED)
            summary = reply.text.strip()
            is_wordy = len(summary) > room // 4 and not (failures or self._is_last_try)
            if reply.truncated or is_wordy or not summary:
                raise ModelFailure(
                    "The model's summary was cut off, too long or empty.", FailureKind.BAD_REPLY
                )
            summary = summaries.shortened(summary, room // 4)
        if summary is None:
            raise ClaimLost  # there were no messages, so the conversation has been deleted
        return summary

    async def _logs(self, start: int, end: int, size: int) -> list[list[str]]:
        """Return the messages as lines, in order, in groups of at most about `size` bytes."""

        def line_for(stored: StoredMessage) -> str:
            return summaries.line_for(stored.message.body, size // 4)

        groups: list[list[str]] = [[]]
        used = 0
        async for page in self._reader.backwards(start, end, line_for):
            for line in reversed(page):
                used += len(line.encode())
                if used > size and groups[-1]:
                    if len(groups) == _SUMMARY_REQUESTS:
                        return [group[::-1] for group in reversed(groups)]
                    groups.append([])
                    used = len(line.encode())
                groups[-1].append(line)
        return [group[::-1] for group in reversed(groups) if group]

    async def _in_force(self) -> list[Omission]:
        self._knows_omissions = True
        if self._has_no_omissions:
            return []
        key, budget = self._job.conversation_key, self._spec.max_context_tokens or 0
        return await until_stored(lambda: self._threads.call(omissions.in_force, key, budget))

    async def _record(self, window: Window, *made: Omission) -> None:
        self._has_no_omissions = False
        job, paid = self._job, [payment for payment in self.unrecorded if payment.summary]
        # What a fallback cannot open, the job's own model still may.
        kept = [each for each in made if not (self._is_fallback and each.kind == Kind.REFUSED)]
        if not await until_stored(lambda: self._threads.run(omissions.record, job.id, job.claim, kept, paid)):
            raise ClaimLost
        for payment in paid:
            self.unrecorded.remove(payment)
            job.add_usage(payment.usage)  # the step's budgets are checked on this copy
        window.leave_out(made)

    def _advice(self) -> str:
        if self._spec.client_has_loop:  # it keeps the history itself
            return "Send fewer or shorter messages."
        if self._spec.compact or self._spec.max_context_tokens:
            return (
                f"Nothing older is left to {'summarize' if self._spec.compact else 'drop'}. Shorten the "
                "input or the system messages, offer fewer tools, or lower a tool's `max_result_chars`."
            )
        return "Set `compact` to have old turns summarized, or `max_context_tokens` to have them left out."
