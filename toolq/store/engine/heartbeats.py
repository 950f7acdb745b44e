"""Keeps a migration from running under a live process. It reads only columns that every schema has."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from toolq.core.errors import SetupError
from toolq.store.engine.tables import processes

log = logging.getLogger("toolq.store")

Beats = set[tuple[str, float]]
"""Each process's id, with the time of a heartbeat."""

_PROCESSES = select(*processes.c["id", "role", "lease", "seen_at"]).order_by(processes.c.id)
_POLL_SECONDS = 0.1
_MOST_NAMED = 20


def await_silence(connection: Connection, patience: float) -> Beats:
    """Wait until each process has left or has been silent for its lease, and return the beats that it saw.

    An old heartbeat proves nothing, since the database may have been away. So the silence is timed here.
    Raises `SetupError` if a process still beats after its lease and `patience` more seconds.
    """
    started = now = time.monotonic()
    heard: dict[tuple[str, float], float] = {}
    while True:
        found = connection.execute(_PROCESSES).all()
        connection.commit()
        live = [each for each in found if now - heard.setdefault((each.id, each.seen_at), now) < each.lease]
        if not live:
            return set(heard)
        if now == started:
            log.info("Waiting for these to exit, or to be silent for a lease: %s.", _names(live))
        if any(heard[each.id, each.seen_at] - started > each.lease + patience for each in live):
            raise SetupError(
                f"Nothing was migrated, because processes of the older schema are live: {_names(live)}. "
                "Stop them, and run `toolq migrate` again. "
                "Those of 0.3.0 or later stop for `toolq migrate --drain`."
            )
        time.sleep(_POLL_SECONDS)
        now = time.monotonic()


def require_no_others(connection: Connection, dead: Beats) -> None:
    """A process that was still starting, or was frozen, may have come to life during the migration."""
    if late := [each for each in connection.execute(_PROCESSES) if (each.id, each.seen_at) not in dead]:
        raise SetupError(
            f"The migration was not finished, because these came to life during it: {_names(late)}. "
            "Stop them, and run `toolq migrate` again."
        )


def _names(found: Sequence[Row[Any]]) -> str:
    named = [f"{'worker' if each.role == 'worker' else 'orchestrator'} {each.id}" for each in found]
    more = len(named) - _MOST_NAMED
    return ", ".join(named[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
