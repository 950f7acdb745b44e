"""This process's copy of the registered tools. The sweeper keeps it fresh."""

import threading
import time
from collections import Counter
from collections.abc import Iterable

from toolq.core.agent import AgentDefinition
from toolq.core.definition import ToolDefinition
from toolq.core.spec import READ_RESULT
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.fleet.registry import Fleet

_STALE_AFTER = 3


class Catalog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._definitions: dict[tuple[str, str], ToolDefinition] = {}
        self._agents: dict[str, AgentDefinition] = {}
        self._lock = threading.Lock()
        self._read_at = self._changed_at = float("-inf")
        self.fleet = Fleet({}, Counter())

    def refresh(self) -> Fleet:
        started = time.monotonic()
        fleet = registry.read_fleet(self._store, self._definitions, self._agents)
        with self._lock:
            if started > self._read_at:
                self.fleet, self._read_at = fleet, started
        return fleet

    def invalidate(self) -> None:
        """A refresh that is under way does not count, since it may have read before the change."""
        self._changed_at = time.monotonic()

    def knows(self, names: Iterable[str]) -> bool:
        """Whether the copy will do for these tools and agents. If not, one may have been registered since."""
        fresh = self._read_at > max(self._changed_at, time.monotonic() - _STALE_AFTER)
        tools, agents = self.fleet.tools, self.fleet.agents
        return fresh and all(name in tools or name in agents or name == READ_RESULT for name in names)
