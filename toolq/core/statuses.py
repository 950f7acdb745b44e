"""The states of jobs and calls, and the moves between them. The manual's drawings are tested on these."""

from enum import StrEnum

FINAL = ("completed", "failed", "cancelled")


class JobStatus(StrEnum):
    QUEUED = "queued"
    IN_PROGRESS = "in_progress"
    REQUIRES_ACTION = "requires_action"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self in FINAL


class CallStatus(StrEnum):
    QUEUED = "queued"
    IN_PROGRESS = "in_progress"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_RESULT = "awaiting_result"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self in FINAL

    @property
    def awaiting(self) -> bool:
        """Whether a person or a client has to act."""
        return self in AWAITING


class WaitsFor(StrEnum):
    """Why a call is `queued`."""

    WORKER = "worker"
    """It has been published."""
    CHECK = "check"
    """It has been published, for a worker that has its tool's check."""
    VERDICT = "verdict"
    """A worker is running that check."""
    BACKOFF = "backoff"
    LIMIT = "limit"
    DUPLICATE = "duplicate"
    """Another call holds its effect."""


class ChildState(StrEnum):
    """What a sub-agent's call last heard of its child job, until that has ended."""

    RUNNING = "running"
    PAUSED = "paused"
    """Its clock has stopped for an action that another job requires."""
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_RESULT = "awaiting_result"


AWAITING = (CallStatus.AWAITING_APPROVAL, CallStatus.AWAITING_RESULT)
OPEN_JOB = tuple(status for status in JobStatus if not status.final)
PUBLISHED = (WaitsFor.WORKER, WaitsFor.CHECK)


def _moves(kind: type[StrEnum], **targets: str) -> frozenset[tuple[StrEnum, StrEnum]]:
    return frozenset((kind(old), kind(new)) for old, names in targets.items() for new in names.split())


JOB_MOVES = _moves(
    JobStatus,
    queued="in_progress failed cancelled",
    in_progress="requires_action completed failed cancelled",
    requires_action="in_progress cancelled",
    failed="queued",
)
# A call begins as `queued`. One that has ended moves again only when its unknown outcome is settled.
CALL_MOVES = _moves(
    CallStatus,
    queued="queued in_progress awaiting_approval awaiting_result completed failed cancelled",
    in_progress="queued awaiting_result completed failed cancelled",
    awaiting_approval="queued completed failed cancelled",
    awaiting_result="completed failed cancelled",
    failed="completed failed",
    cancelled="completed failed",
)
