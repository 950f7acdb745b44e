"""Chooses the model for each request, and passes over a provider that keeps failing.

A request that falls back is stored as a failed try, and the next claim asks the next model. So a change of
model survives a crash, and resets streamed text as any retry does.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.models_file import DEFAULT_PROVIDER, ModelEntry, Models
from toolq.orchestrator.providers.openai.failures import blames_provider, status_and_label
from toolq.orchestrator.providers.prices import Tariff, priced
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Provider, Reply
from toolq.settings import Settings

log = logging.getLogger("toolq.loop")

FAILURES_TO_OPEN = 5
OPEN_SECONDS = 30


class Breaker:
    """Once it is open, it lets one request through every `OPEN_SECONDS`, until one is answered."""

    def __init__(self, provider: str, clock: Callable[[], float]) -> None:
        self._provider, self._clock = provider, clock
        self._failures, self._shut_out_until = 0, 0.0

    @property
    def admits(self) -> bool:
        return self._failures < FAILURES_TO_OPEN or self._clock() >= self._shut_out_until

    def chosen(self) -> None:
        if self._failures >= FAILURES_TO_OPEN:
            self._shut_out_until = self._clock() + OPEN_SECONDS

    def answered(self) -> None:
        if self._failures >= FAILURES_TO_OPEN:
            log.info("The provider %s answers again.", self._provider)
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        if self._failures == FAILURES_TO_OPEN:
            self._shut_out_until = self._clock() + OPEN_SECONDS
            log.warning("The provider %s keeps failing. Any fallback is asked first.", self._provider)


@dataclass(frozen=True, slots=True)
class Choice:
    """The model that one claim asks."""

    entry: ModelEntry
    provider: Provider
    breaker: Breaker
    tariff: Tariff | None
    has_next: bool
    others_may_recover: bool
    """Whether another of the job's models would be worth asking after a wait."""

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        try:
            reply = await self.provider.ask(replace(request, model=self.entry.model), on_text)
        except ModelFailure as failure:
            failure.of_provider = blames_provider(failure)
            if failure.of_provider:
                self.breaker.failed()
            # A model that was withdrawn says nothing of the provider's others.
            withdrawn = status_and_label(failure.message)[0] == 404
            if failure.of_provider or withdrawn:
                failure.falls_back = self.has_next
                failure.retryable |= self.others_may_recover and not self.has_next
            raise
        self.breaker.answered()
        return replace(reply, model=self.entry.name, usage=priced(reply.usage, self.tariff))


class Router:
    def __init__(
        self,
        settings: Settings,
        models: Models,
        default: Provider,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.default = default
        listed = {name: open_provider(settings, name, entry) for name, entry in models.providers.items()}
        self._providers = {DEFAULT_PROVIDER: default, **listed}
        self._breakers = {name: Breaker(name, clock) for name in self._providers}

    def choose(self, models: Sequence[tuple[ModelEntry, Tariff | None]], tried: Mapping[str, bool]) -> Choice:
        """The first that this round has not `tried`. Where all would be passed over, none is."""
        admitted = [each for each in models if self._breakers[each[0].provider].admits] or models
        (entry, tariff), *rest = [each for each in admitted if each[0].name not in tried] or admitted[:1]
        breaker = self._breakers[entry.provider]
        if breaker.admits:
            breaker.chosen()
        may_recover = any(tried.get(other.name, True) for other, _ in models if other is not entry)
        return Choice(entry, self._providers[entry.provider], breaker, tariff, bool(rest), may_recover)

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()
