"""Work that a transition leaves for after its commit, or for a later time, because it needs other locks."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from toolq.database.sql import Sql

BATCH = 200
"""How many rows one transaction or one search of the sweeper takes on."""


class Work(Enum):
    """`toolq/store/work_handlers.py` says what each one runs, so any transition may ask for any other."""

    TIME_OUT_JOB = auto()
    CANCEL_JOB = auto()
    COMPLETE_DIRECT_JOB = auto()
    WAKE_CALL = auto()
    DETACH_CALL = auto()
    REPORT_OUTCOMES = auto()
    UPDATE_DUPLICATES = auto()
    RELEASE_LIMIT = auto()
    ALIGN_PAUSED_CALLS = auto()
    EXPIRE_CAP_SHARES = auto()
    HEAR_FROM_CHILD = auto()
    STOP_CHILD = auto()


@dataclass(frozen=True, slots=True)
class WorkHandler:
    transition: Callable[[Any, str], object]
    """Takes a `Transaction` and an id. It looks again under its locks, so running it twice does no harm."""
    pending: Sql | None
    """Gives the `id` of all such work that is undone, as when a process died just after its commit.

    None only where that work's cause is found again by another's query.
    """
