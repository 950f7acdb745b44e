"""What a reply costs, by the operator's price or else by the one that `genai-prices` publishes."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial

from cachetools import LRUCache

from toolq.core.usage import Usage, to_nanodollars
from toolq.greenlets import off_loop
from toolq.orchestrator.providers.endpoint import address_of
from toolq.orchestrator.providers.models_file import ModelEntry, Models, Price
from toolq.orchestrator.providers.types import Bill
from toolq.settings import Settings

Tariff = Callable[[Bill], Decimal]
"""Gives dollars."""

_NAMES_KEPT = 1000
# Bedrock has its own names for models, whatever the region or the gateway.
_BEDROCK_URL = "https://bedrock-runtime.us-east-1.amazonaws.com"


class Prices:
    def __init__(self, settings: Settings, models: Models) -> None:
        self._settings, self._models = settings, models
        self._published: LRUCache[str, Tariff | None] = LRUCache(_NAMES_KEPT)
        self._lock = threading.Lock()

    def of(self, entry: ModelEntry) -> Tariff | None:
        """The first look at a published price loads them all, which is too slow for an event loop."""
        with suppress(KeyError):
            return self._known(entry)
        provider = self._models.providers.get(entry.provider)
        tariff = off_loop(_published, entry.model, *address_of(self._settings, provider))
        with self._lock:
            self._published[entry.name] = tariff
        return tariff

    async def look_up(self, entry: ModelEntry) -> Tariff | None:
        with suppress(KeyError):
            return self._known(entry)
        return await asyncio.to_thread(self.of, entry)

    def _known(self, entry: ModelEntry) -> Tariff | None:
        if entry.price:
            return partial(_at_price, entry.price)
        with self._lock:
            return self._published[entry.name]


def priced(bill: Bill, tariff: Tariff | None) -> Usage:
    dollars = tariff(bill) if tariff else bill.dollars
    if dollars is None:
        return bill.tokens
    return replace(bill.tokens, priced_tokens=bill.tokens.total_tokens, nanodollars=to_nanodollars(dollars))


def _at_price(price: Price, bill: Bill) -> Decimal:
    used = bill.tokens
    parts = (
        (used.input_tokens - used.cached_tokens - used.cache_write_tokens, price.input),
        (used.cached_tokens, price.cached_input),
        (used.cache_write_tokens, price.cache_write),
        (used.output_tokens, price.output),
    )
    return sum(count * (price.input if each is None else each) for count, each in parts) / Decimal(1_000_000)


def _published(model: str, api: str, base_url: str) -> Tariff | None:
    """The server's own price. One that is not known, such as a proxy, is taken to charge the maker's."""
    import genai_prices

    def tariff(provider_id: str, bill: Bill) -> Decimal:
        if bill.dollars is not None:
            return Decimal(str(bill.dollars))
        tokens = genai_prices.Usage(
            input_tokens=bill.tokens.input_tokens,
            cache_read_tokens=bill.tokens.cached_tokens,
            cache_write_tokens=bill.tokens.cache_write_tokens,
            output_tokens=bill.tokens.output_tokens,
        )
        tier = {"service_tier": bill.service_tier} if bill.service_tier else None
        return genai_prices.calc_price(tokens, model, provider_id=provider_id, price_context=tier).total_price

    sample = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    for url in (_BEDROCK_URL if api == "bedrock" else base_url, None):
        with suppress(LookupError):
            found = genai_prices.calc_price(sample, model, provider_api_url=url)
            # An entry with no figures comes out as free.
            return partial(tariff, found.provider.id) if found.total_price else None
    return None
