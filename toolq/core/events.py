"""The form in which a job's events are stored."""

from typing import Any, TypedDict


class StoredEvent(TypedDict, total=False):
    """An event holds only what changed, so its name, `event`, decides which other keys it has."""

    event: str
    step: int
    claim: int
    position: int
    """The place in the history of a completed step's message."""
    call_id: str
    status: str
    attempt: int
    progress: dict[str, Any] | None
    retry_at: float | None
    error: Any

    number: int
    """Its place in the job's or the conversation's stream. Like `at`, it is added as the event is read."""
    at: float
