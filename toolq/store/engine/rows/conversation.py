"""A conversation, as a transition holds it."""

from enum import StrEnum

from toolq.store.engine import tables
from toolq.store.engine.rows.row import Row


class Ownership(StrEnum):
    UNCLAIMED = "unclaimed"
    """No job has named a user yet. The first that does makes that user the owner."""
    OWNED = "owned"
    """Only the owner may write in it."""
    PRIVATE = "private"
    """Only the owner ever has written in it, and their browser tokens reach it."""
    SHARED = "shared"
    """Any user may write in it."""


class Conversation(Row):
    __slots__ = ()
    table = tables.conversations

    key: str
    """New when a deleted conversation's id is used again, so that no cache can confuse the two."""
    lookup: str
    """A hash of the tenant and the client's id, which may be any text."""
    ownership: Ownership
    owner: str | None
    """A hash of the only user who may write in it, unless it is unclaimed or shared."""
    turns: int
    open_jobs: int
    message_count: int
    """As of the last job's end: the job whose turn it is keeps the count meanwhile."""
    input_count: int
    notices: int
    """How many messages of toolq's wait for its next turn."""
    forked_at: float | None
    watched: bool
    """Whether anyone has opened its events. Its jobs are then `watched` from their start."""
    event_count: int
    """How many of its jobs' events have been given a number in it."""
