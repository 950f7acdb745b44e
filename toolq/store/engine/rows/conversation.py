"""A conversation, as a transition holds it."""

from enum import StrEnum

from toolq.store.engine import tables
from toolq.store.engine.rows.row import COLUMN, Columns, Row, taking


class Ownership(StrEnum):
    UNCLAIMED = "unclaimed"
    """No job has named a user yet. The first that does makes that user the owner."""
    OWNED = "owned"
    """Only the owner may write in it."""
    PRIVATE = "private"
    """Only the owner ever has written in it, and their browser tokens reach it."""
    SHARED = "shared"
    """Any user may write in it."""


class ConversationColumns(Columns):
    __slots__ = ()

    key: str = COLUMN
    """New when a deleted conversation's id is used again, so that no cache can confuse the two."""
    lookup: str = COLUMN
    """A hash of the tenant and the client's id, which may be any text."""
    ownership: Ownership = COLUMN
    owner: str | None = COLUMN
    """A hash of the only user who may write in it, unless it is unclaimed or shared."""
    turns: int = COLUMN
    open_jobs: int = COLUMN
    message_count: int = COLUMN
    """As of the last job's end: the job whose turn it is keeps the count meanwhile."""
    input_count: int = COLUMN
    notices: int = COLUMN
    """How many messages of toolq's wait for its next turn."""
    forked_at: float | None = COLUMN
    watched: bool = COLUMN
    """Whether anyone has opened its events. Its jobs are then `watched` from their start."""
    event_count: int = COLUMN
    """How many of its jobs' events have been given a number in it."""


class Conversation(Row, ConversationColumns):
    __slots__ = ()
    table = tables.conversations
    update = taking(ConversationColumns, Row.assign)
