"""Asks the model for a step with as much of the history as fits, and as the provider will take."""

import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.usage import Payment
from toolq.database.sql import Record
from toolq.orchestrator.loop import attachments, summaries
from toolq.orchestrator.loop.histories import BYTES_PER_TOKEN, History, tokens_in
from toolq.orchestrator.loop.reading import ClaimLost, Reader
from toolq.orchestrator.loop.window import UsedCallIds, Window
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.orchestrator.runtime import StoreThreads, until_stored
from toolq.settings import Settings
from toolq.store.jobs import omissions
from toolq.store.jobs.claims import Claim
from toolq.store.jobs.omissions import Kind, Omission

log = logging.getLogger("toolq.loop")

Ask = Callable[[ModelRequest, Callable[[str], None]], Awaitable[Reply]]

_LEAST_SUMMARY_ROOM = 1000
_MOST_SUMMARY_WORDS = 1000
# What is older than this many requests can hold is left out of a summary.
_SUMMARY_REQUESTS = 4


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
        self._summaries = 0
        self.unrecorded: list[Payment] = []
        """The replies that it has paid for, and the store has not heard of."""

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """Raises `ModelFailure` or `ClaimLost`."""
        try:
            return await self._ask_until_taken(await self._open(request), request, on_text)
        except ModelFailure as failure:
            if failure.code == Code.CONTEXT_LENGTH:
                raise ModelFailure(f"{failure.message} {self._advice()}", failure.code) from None
            raise

    async def _open(self, request: ModelRequest) -> Window:
        spec, fixed = self._spec, 0
        if spec.max_context_tokens:
            fixed = tokens_in(len(jsontext.dumps([request.tools, spec.instructions, spec.output_schema])))
        window = Window(self._job, spec, self._settings, self._history, fixed)
        if window.is_bounded:
            window.leave_out(await self._in_force())
            await self._fit(window, request)
        else:
            await self._reader.fill(window)
            if any(entry.attached for entry in self._history.entries):
                window.leave_out(await self._in_force())
        return window

    async def _ask_until_taken(
        self, window: Window, request: ModelRequest, on_text: Callable[[str], None]
    ) -> Reply:
        """Each round sends less than the last. An attachment is blamed for good only if that helped."""
        blamed: list[Omission] = []
        while True:
            sent = window.messages()
            self._reader.check(sent)
            used = UsedCallIds({call_id for entry in sent for call_id in entry.call_ids}, not window.start)
            whole = replace(request, history=[entry.encoded for entry in sent], used_call_ids=used)
            try:
                reply = await self._ask(whole, on_text)
            except ModelFailure as failure:
                if failure.code == Code.CONTEXT_LENGTH and self._spec.compact:
                    window.room = sum(entry.tokens for entry in sent) * 3 // 4
                    if not await self._fit(window, request):
                        raise
                elif suspects := await self._attachments_to_omit(window, failure):
                    window.leave_out(suspects)
                    blamed += suspects
                else:
                    raise
            else:
                self.unrecorded.append(Payment(self._job.claim, reply.model or self._job.model, reply.usage))
                if blamed:
                    await self._record(window, *blamed)
                return reply

    async def _attachments_to_omit(self, window: Window, failure: ModelFailure) -> list[Omission]:
        """Earlier jobs' attachments to go on without. This job's own fail it, and are noted for the next."""
        is_last_try = self._job.model_failures >= self._settings.model_retries
        if failure.falls_back or not attachments.is_refusal(failure, is_last_try):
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
                if failure.falls_back:
                    raise
                if failure.code == Code.CONTEXT_LENGTH and window.room > _LEAST_SUMMARY_ROOM:
                    window.room //= 2
                    return await self._fit(window, request)
                log.warning("The summary failed, so old messages are left out. %s", failure.message)
        await self._record(window, cut)
        await self._reader.fill(window)
        return True

    async def _summarize(self, window: Window, request: ModelRequest, end: int) -> str:
        """From the last summary on, which takes in what was left out because a summary failed."""
        room = max(window.room, _LEAST_SUMMARY_ROOM) * BYTES_PER_TOKEN
        summary, words = window.summary, min(room // 50, _MOST_SUMMARY_WORDS)
        for lines in await self._logs(window.summarized, end, room * 3 // 4):
            asked = summaries.asking_for(summary, lines, words)
            history = [self._history.entry(-1, "", message).encoded for message in asked]
            started = time.monotonic()
            reply = await self._ask(
                ModelRequest(request.model, history, params=summaries.params_for(request.params)),
                lambda _: None,
            )
            seconds = time.monotonic() - started
            self._summaries += 1
            model = reply.model or self._job.model
            self.unrecorded.append(Payment(self._job.claim, model, reply.usage, seconds, self._summaries))
            if reply.refusal or not reply.text.strip():
                raise ModelFailure("The model wrote none.")
            summary = summaries.shortened(reply.text.strip(), room // 4)
        if summary is None:
            raise ClaimLost  # there were no messages, so the conversation has been deleted
        return summary

    async def _logs(self, start: int, end: int, size: int) -> list[list[str]]:
        """The messages as lines, in order, in groups of at most about `size` bytes."""

        def line_for(record: Record) -> str:
            return summaries.line_for(record["message"], size // 4)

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
        key, budget = self._job.conversation_key, self._spec.max_context_tokens or 0
        return await until_stored(lambda: self._threads.call(omissions.in_force, key, budget))

    async def _record(self, window: Window, *made: Omission) -> None:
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
        if self._spec.compact:
            return (
                "Nothing older is left to summarize. Shorten the input or the system messages, offer fewer "
                "tools, or lower a tool's `max_result_chars`."
            )
        trim = "a lower `max_context_tokens`" if self._spec.max_context_tokens else "`max_context_tokens`"
        return f"Set `compact` to have old turns summarized, or {trim} to have them left out."
