"""Budgets in money. A tenant's is checked against this process's copy of what it has spent."""

import threading
import time
from collections.abc import Callable, Mapping

from toolq.core.errors import Refused
from toolq.core.spec import JobSpec
from toolq.core.usage import in_dollars
from toolq.orchestrator.providers.models_file import Models
from toolq.orchestrator.providers.prices import Prices
from toolq.store.engine.store import Store
from toolq.store.telemetry import metrics, spending

_REFRESH_SECONDS = 1


class Budgets:
    def __init__(self, monthly: Callable[[], Mapping[str, int]], models: Models, prices: Prices) -> None:
        """`monthly` gives the nanodollars of each tenant that has a budget."""
        self._monthly, self._models, self._prices = monthly, models, prices
        self._month = ""
        self._spent: dict[str, int] = {}
        self._read_at = float("-inf")
        self._lock = threading.Lock()

    def refresh(self, store: Store) -> None:
        """Read the month's spending. If no tenant has a budget, this reads nothing."""
        tenants = list(self._monthly())
        fresh = time.monotonic() - self._read_at < _REFRESH_SECONDS and self._spent.keys() >= set(tenants)
        if not tenants or fresh:
            return
        metrics.drain(store)
        month, stored = spending.this_month(store, tenants, time.time())
        with self._lock:
            # The copy may have replies that are not stored yet.
            own = self._spent if month == self._month else {}
            self._spent = {tenant: max(spent, own.get(tenant, 0)) for tenant, spent in stored.items()}
            self._month, self._read_at = month, time.monotonic()

    def note(self, tenant: str, nanodollars: int) -> None:
        """Count a reply before it is stored, so that this process knows of its own spending at once."""
        with self._lock:
            if tenant in self._spent:
                self._spent[tenant] += nanodollars

    def applies_to(self, tenant: str, spec: JobSpec) -> bool:
        return spec.max_cost is not None or tenant in self._monthly()

    def exhausted(self, tenant: str) -> str | None:
        """Return what to tell a tenant that has spent its budget, or None if it has not."""
        budget, spent = self._monthly().get(tenant), self._spent.get(tenant, 0)
        if budget is None or spent < budget:
            return None
        return (
            f"The tenant has spent {in_dollars(spent)} of its monthly budget of {in_dollars(budget)}. "
            "It starts again on the 1st (UTC), or `toolq tenants set --monthly-budget` raises it."
        )

    def require_funds(self, tenant: str) -> None:
        if message := self.exhausted(tenant):
            # The `openai` SDK would try a 429 again.
            raise Refused(429, "budget_exceeded", message, {"x-should-retry": "false"})

    def require_prices(self, tenant: str, spec: JobSpec) -> None:
        """Require a price for each model that the job's tree could ask under a budget. This may block."""
        pending, seen = [(spec, False)], set()
        while pending:
            own, bound_above = pending.pop()
            bound = bound_above or self.applies_to(tenant, own)
            for entry in self._models.with_fallbacks(own.model) if bound else ():
                if self._prices.of(entry) is None:
                    raise Refused(422, "unknown_price", no_price(entry.name))
            for child in own.sub_agents:
                if (child, bound) not in seen:
                    seen.add((child, bound))
                    pending.append((spec.team[child].spec, bound))


def no_price(model: str) -> str:
    return (
        f"The model {model[:100]!r} has no known price, so `max_cost` or a monthly budget could not be kept. "
        "Give it a `price` in TOOLQ_MODELS_FILE, or use another."
    )
