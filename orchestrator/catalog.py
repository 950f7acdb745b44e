"""This process's copy of the registered tools, and of the keys and tenants. The sweeper keeps it fresh."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable

from toolq.core.agent import AgentDefinition
from toolq.core.definition import ToolDefinition
from toolq.core.spec import READ_RESULT
from toolq.store.access.snapshot import Access, read_access
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.fleet.registry import Fleet

log = logging.getLogger("toolq.orchestrator")

_STALE_AFTER = 3
_ACCESS_INTERVAL = 0.9


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._definitions: dict[tuple[str, str], ToolDefinition] = {}
        self._agents: dict[str, AgentDefinition] = {}
        self._narrowed: dict[str, tuple[Fleet, Fleet]] = {}
        self._stamp: object = None
        self._lock = threading.Lock()
        self._read_at = self._changed_at = self._access_read_at = float("-inf")
        self.fleet = Fleet({}, Counter())
        """Every tenant's. Whatever names, lists or runs tools for one takes `offered_to`."""
        self.access = Access()

    def offered_to(self, tenant: str, fleet: Fleet | None = None) -> Fleet:
        """Return the tools and agents that exist for a tenant. It is the same object until they change."""
        fleet, patterns = fleet or self.fleet, self.access.tenant(tenant).tools
        if patterns is None:
            return fleet
        whole, narrowed = self._narrowed.get(tenant, (None, fleet))
        if whole is not fleet or narrowed.patterns != patterns:
            before, narrowed = narrowed, fleet.narrowed_to(patterns)
            self._narrowed[tenant] = fleet, narrowed
            if narrowed.withheld != before.withheld:
                for warning in narrowed.warnings_for(tenant):
                    log.warning("%s", warning)
        return narrowed

    @property
    def access_age(self) -> float:
        return time.monotonic() - self._access_read_at

    def refresh_access(self, if_older_than: float) -> None:
        if self.access_age > if_older_than:
            started = time.monotonic()
            access = read_access(self._store, self.access)
            with self._lock:
                if started > self._access_read_at:
                    self.access, self._access_read_at = access, started

    def refresh(self) -> Fleet:
        self.refresh_access(_ACCESS_INTERVAL)
        started = time.monotonic()
        stamp = registry.fleet_stamp(self._store)  # It is read first, so the fleet is at least as new.
        with self._lock:
            fleet, is_current = self.fleet, stamp == self._stamp
        if not is_current:
            fleet = registry.read_fleet(self._store, self._definitions, self._agents)
        with self._lock:
            if started > self._read_at:
                self.fleet, self._stamp, self._read_at = fleet, stamp, started
        return fleet

    def invalidate(self) -> None:
        """A refresh that is under way does not count, since it may have read before the change."""
        self._changed_at = time.monotonic()

    def knows(self, names: Iterable[str]) -> bool:
        """Whether the copy will do for these tools and agents. If not, one may have been registered since."""
        fresh = self._read_at > max(self._changed_at, time.monotonic() - _STALE_AFTER)
        tools, agents = self.fleet.tools, self.fleet.agents
        return fresh and all(name in tools or name in agents or name == READ_RESULT for name in names)
