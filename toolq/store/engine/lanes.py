"""Keeps one tenant's backlog for a tool from holding up the other tenants' calls of that tool."""

from collections import Counter

from toolq.broker.messages import queues_of

_CROWD = 32


class Lanes:
    """Workers take from a tool's two queues in turn. A tenant with a backlog is sent to the second."""

    def __init__(self) -> None:
        self._backlog: Counter[tuple[str, str]] | None = None

    def count(self, backlog: Counter[tuple[str, str]]) -> None:
        """Take the published calls by tenant and tool. Until the first count, only one queue is used."""
        self._backlog = backlog

    def queue_for(self, tenant: str, tool: str) -> str:
        main, bulk = queues_of(tool)
        if (backlog := self._backlog) is None:
            return main
        backlog[tenant, tool] += 1
        return bulk if backlog[tenant, tool] > _CROWD else main
