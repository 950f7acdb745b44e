"""Chooses the model for each request, and passes over a provider that keeps failing.

A request that falls back is stored as a failed try, and the next claim asks the next model. So a change of
model survives a crash, and resets streamed text as any retry does.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from cachetools import LRUCache

from toolq.core import jsontext
from toolq.core.model_failure import FailureKind
from toolq.core.usage import Usage
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.models_file import DEFAULT_PROVIDER, ModelEntry, Models
from toolq.orchestrator.providers.prices import Tariff, priced
from toolq.orchestrator.providers.types import Bill, ModelFailure, ModelRequest, Provider, Reply
from toolq.settings import Settings

log = logging.getLogger("toolq.loop")

FAILURES_TO_OPEN = 5
OPEN_SECONDS = 30
_MODELS_KEPT = 1000
_BYTES_PER_TOKEN = 4


class Breaker:
    """Once it is open, it lets one request through every `OPEN_SECONDS`, until one is answered."""

    def __init__(self, name: str, clock: Callable[[], float]) -> None:
        self._name, self._clock = name, clock
        self._failures, self._shut_out_until = 0, 0.0
        self._asked_to_wait_until = 0.0

    @property
    def wait(self) -> float:
        """What is left of the last `Retry-After`."""
        return max(0, self._asked_to_wait_until - self._clock())

    def note_wait(self, seconds: float) -> None:
        self._asked_to_wait_until = self._clock() + seconds

    @property
    def admits(self) -> bool:
        return self._failures < FAILURES_TO_OPEN or self._clock() >= self._shut_out_until

    def chosen(self) -> None:
        if self._failures >= FAILURES_TO_OPEN and self.admits:
            self._shut_out_until = self._clock() + OPEN_SECONDS

    def answered(self) -> None:
        if self._failures >= FAILURES_TO_OPEN:
            log.info("The %s answers again.", self._name)
        self._failures, self._asked_to_wait_until = 0, 0.0

    def failed(self) -> None:
        self._failures += 1
        if self._failures == FAILURES_TO_OPEN:
            self._shut_out_until = self._clock() + OPEN_SECONDS
            log.warning("The %s keeps failing. Any fallback is asked first.", self._name)


@dataclass(frozen=True, slots=True)
class Choice:
    """The model that one claim asks."""

    entry: ModelEntry
    provider: Provider
    breaker: Breaker
    """The provider's."""
    model_breaker: Breaker
    tariff: Tariff | None
    is_fallback: bool
    has_next: bool
    others_wait: float | None
    """How soon another of the job's models may answer, or None if none of them will recover."""

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        if request.model != self.entry.model:
            request = replace(request, model=self.entry.model)
        try:
            reply = await self._ask(request, on_text)
        except ModelFailure as failure:
            if failure.bill:
                failure.usage, failure.model = self._usage(failure.bill, request, ""), self.entry.name
            self._route(failure)
            raise
        self.breaker.answered()
        self.model_breaker.answered()
        return replace(
            reply, model=self.entry.name, usage=self._usage(reply.bill, request, [reply.message, reply.raw])
        )

    async def _ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """A summary or a changed tool can void the signature of earlier reasoning, which is then left out."""
        try:
            return await self.provider.ask(request, on_text)
        except ModelFailure as failure:
            if failure.kind != FailureKind.STALE_STATE:
                raise
        return await self.provider.ask(replace(request, with_state=False), on_text)

    def _route(self, failure: ModelFailure) -> None:
        """Count the failure against whoever caused it, and say on it what the job does next."""
        if failure.kind.is_providers:
            self.breaker.failed()
        elif failure.kind.is_limit:
            self.model_breaker.failed()
        self.model_breaker.note_wait(failure.retry_after or 0)
        # The job's own model may take a request that a fallback refuses.
        if failure.kind.is_requests and not self.is_fallback:
            return
        failure.falls_back = self.has_next
        if not self.has_next and self.others_wait is not None:
            own_wait = [failure.retry_after or 0] if failure.retryable else []
            failure.retryable, failure.retry_after = True, min([self.others_wait, *own_wait])

    def _usage(self, bill: Bill, request: ModelRequest, written: object) -> Usage:
        """A reply with no count is estimated, or it would pass any budget."""
        tokens = bill.tokens
        if not tokens.input_tokens:
            fixed = jsontext.for_model([request.instructions, request.tools, request.output_schema])
            guess = request.history_tokens + _tokens_in(fixed)
            tokens += Usage(input_tokens=guess, estimated_tokens=guess)
            if not tokens.output_tokens:
                guess = _tokens_in(jsontext.for_model(written))
                tokens += Usage(output_tokens=guess, estimated_tokens=guess)
        return priced(replace(bill, tokens=tokens), self.tariff)


def _tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // _BYTES_PER_TOKEN


class Router:
    def __init__(
        self,
        settings: Settings,
        models: Models,
        default: Provider,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.default, self._clock = default, clock
        listed = {name: open_provider(settings, name, entry) for name, entry in models.providers.items()}
        self._providers = {DEFAULT_PROVIDER: default, **listed}
        self._breakers = {name: Breaker(f"provider {name}", clock) for name in self._providers}
        self._model_breakers: LRUCache[tuple[str, str], Breaker] = LRUCache(_MODELS_KEPT)

    def choose(self, models: Sequence[tuple[ModelEntry, Tariff | None]], tried: Mapping[str, bool]) -> Choice:
        """The first that this round has not `tried`. A model behind an open breaker comes last."""
        in_order = sorted(models, key=lambda each: not all(b.admits for b in self._breakers_of(each[0])))
        (entry, tariff), *rest = [each for each in in_order if each[0].name not in tried] or in_order[:1]
        breaker, model_breaker = self._breakers_of(entry)
        breaker.chosen()
        model_breaker.chosen()
        waits = [
            self._breakers_of(other)[1].wait
            for other, _ in models
            if other is not entry and tried.get(other.name, True)
        ]
        provider, is_fallback = self._providers[entry.provider], entry is not models[0][0]
        return Choice(
            entry, provider, breaker, model_breaker, tariff, is_fallback, bool(rest), min(waits, default=None)
        )

    def _breakers_of(self, entry: ModelEntry) -> tuple[Breaker, Breaker]:
        if (key := (entry.provider, entry.model)) not in self._model_breakers:
            self._model_breakers[key] = Breaker(f"model {entry.name[:100]!r}", self._clock)
        return self._breakers[entry.provider], self._model_breakers[key]

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()
