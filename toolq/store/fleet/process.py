"""A process's row, as the registry and the sweeper read it."""

from dataclasses import dataclass

from sqlalchemy import select

from toolq.database.sql import Now
from toolq.store.engine.tables import processes


@dataclass(frozen=True, slots=True)
class Process:
    id: str
    role: str
    tools: dict[str, str]
    """The digest of each tool that it serves, by name. `agents` has the same form."""
    agents: dict[str, str] | None
    broker: str | None
    alive: bool

    def listens_on(self, broker: str | None) -> bool:
        """Whether it gets the calls sent to this broker. If either broker is unknown, it is assumed to."""
        return broker is None or self.broker in (None, broker)


alive = processes.c.seen_at + processes.c.lease > Now()
select_processes = select(*processes.c["id", "role", "tools", "agents", "broker"], alive.label("alive"))
