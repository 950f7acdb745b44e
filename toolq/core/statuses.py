"""The states of jobs and calls, and the moves between them. The manual's drawings are tested on these."""

from enum import StrEnum
from typing import NamedTuple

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


class WaitsFor(StrEnum):
    """What a call waits for. A call has none while its tool runs, and once nothing more can happen to it."""

    CHECK = "check"
    """The call has been published, for a worker that has its tool's check."""
    VERDICT = "verdict"
    """A worker is running that check."""
    HOLDER = "duplicate"
    """The call is a duplicate, and waits for the outcome of the call that runs in its place."""
    PAUSED_HOLDER = "paused_duplicate"
    """As `HOLDER`, while that call's own wait stops the clock."""
    HOLDERS_APPROVAL = "holders_approval"
    """As `HOLDER`, while that call awaits approval. The duplicate's job then requires action too."""
    APPROVAL = "approval"
    RESUME = "resume"
    """Its tool is paused."""
    SCHEDULED = "scheduled"
    LIMIT = "limit"
    WORKER = "worker"
    """The call has passed its gates, and has been published."""
    BACKOFF = "backoff"
    DEFERRED = "deferred"
    """The tool has handed its work on, and a callback will bring the outcome."""
    RESULT = "result"
    """The client runs this tool itself."""

    TO_VERIFY = "to_verify"
    """Its outcome is unknown, and it has been published for a worker to run its tool's `verify`."""
    VERIFYING = "verifying"
    TO_VERIFY_AGAIN = "to_verify_again"

    AGENT = "agent"
    """The call is a sub-agent's. It has one of these four waits, by what it last heard of its child job."""
    PAUSED_AGENT = "paused_agent"
    AGENTS_APPROVAL = "agents_approval"
    AGENTS_RESULT = "agents_result"

    SETTLEMENT = "settlement"
    """The call has ended with an unknown outcome, and someone has to say what happened."""
    HOLDERS_SETTLEMENT = "holders_settlement"
    """The call has ended as a duplicate of such a call, and will share its settlement."""
    AGENTS_END = "agents_end"
    """The call was cancelled, and its child job has yet to stop."""


class JobWaitsFor(StrEnum):
    """How a call holds up its job. All but `TOOL` stop the job's clock."""

    TOOL = "tool"
    PAUSED = "paused"
    """The job can do nothing about this wait, so it does not require action."""
    APPROVAL = "approval"
    RESULT = "result"


class Wait(NamedTuple):
    status: CallStatus
    job_waits_for: JobWaitsFor
    shown_as: str
    """Its `reason` among the call's `waits`."""


VERIFICATION = (WaitsFor.TO_VERIFY, WaitsFor.VERIFYING, WaitsFor.TO_VERIFY_AGAIN)
OPEN_WAITS = {
    WaitsFor.CHECK: Wait(CallStatus.QUEUED, JobWaitsFor.TOOL, "worker"),
    WaitsFor.VERDICT: Wait(CallStatus.QUEUED, JobWaitsFor.TOOL, "check"),
    WaitsFor.HOLDER: Wait(CallStatus.QUEUED, JobWaitsFor.TOOL, "duplicate"),
    WaitsFor.PAUSED_HOLDER: Wait(CallStatus.QUEUED, JobWaitsFor.PAUSED, "duplicate"),
    WaitsFor.HOLDERS_APPROVAL: Wait(CallStatus.QUEUED, JobWaitsFor.APPROVAL, "duplicate"),
    WaitsFor.APPROVAL: Wait(CallStatus.AWAITING_APPROVAL, JobWaitsFor.APPROVAL, "approval"),
    WaitsFor.RESUME: Wait(CallStatus.QUEUED, JobWaitsFor.PAUSED, "paused"),
    **dict.fromkeys(VERIFICATION, Wait(CallStatus.QUEUED, JobWaitsFor.PAUSED, "verify")),
    WaitsFor.SCHEDULED: Wait(CallStatus.QUEUED, JobWaitsFor.PAUSED, "scheduled"),
    WaitsFor.LIMIT: Wait(CallStatus.QUEUED, JobWaitsFor.TOOL, "limit"),
    WaitsFor.WORKER: Wait(CallStatus.QUEUED, JobWaitsFor.TOOL, "worker"),
    WaitsFor.BACKOFF: Wait(CallStatus.QUEUED, JobWaitsFor.TOOL, "backoff"),
    WaitsFor.DEFERRED: Wait(CallStatus.AWAITING_RESULT, JobWaitsFor.RESULT, "deferred"),
    WaitsFor.RESULT: Wait(CallStatus.AWAITING_RESULT, JobWaitsFor.RESULT, "result"),
    WaitsFor.AGENT: Wait(CallStatus.IN_PROGRESS, JobWaitsFor.TOOL, "agent"),
    WaitsFor.PAUSED_AGENT: Wait(CallStatus.IN_PROGRESS, JobWaitsFor.PAUSED, "agent"),
    WaitsFor.AGENTS_APPROVAL: Wait(CallStatus.IN_PROGRESS, JobWaitsFor.APPROVAL, "agent"),
    WaitsFor.AGENTS_RESULT: Wait(CallStatus.IN_PROGRESS, JobWaitsFor.RESULT, "agent"),
}
"""What follows from each wait of an open call."""

STOPS_CLOCK = tuple(name for name, wait in OPEN_WAITS.items() if wait.job_waits_for != JobWaitsFor.TOOL)
AWAITING = (CallStatus.AWAITING_APPROVAL, CallStatus.AWAITING_RESULT)
OPEN_JOB = tuple(status for status in JobStatus if not status.final)
PUBLISHED = (WaitsFor.WORKER, WaitsFor.CHECK, WaitsFor.TO_VERIFY)
NEEDS_A_WORKER = (*PUBLISHED, WaitsFor.LIMIT)


def wait_behind(holders_wait: str | None) -> WaitsFor:
    """What a duplicate waits for, while the open call that holds its effect has this wait."""
    if holders_wait == WaitsFor.APPROVAL:
        return WaitsFor.HOLDERS_APPROVAL
    return WaitsFor.PAUSED_HOLDER if holders_wait in STOPS_CLOCK else WaitsFor.HOLDER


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
    awaiting_result="queued completed failed cancelled",
    failed="completed failed",
    cancelled="completed failed",
)
