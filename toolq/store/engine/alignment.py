"""Brings each job into line with its calls. Every commit does this, so no transition has to."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from toolq.core.spec import JobKind
from toolq.core.statuses import JobStatus, JobWaitsFor
from toolq.store.engine.rows import Call, Job, Row
from toolq.store.engine.work import Work

if TYPE_CHECKING:
    from toolq.store.engine.transaction import Transaction


def align_jobs(tx: "Transaction", rows: Iterable[Row]) -> None:
    jobs: dict[str, Job] = {}
    changed: list[Call] = []
    for row in rows:
        if isinstance(row, Job):
            jobs[row.id] = row
        elif isinstance(row, Call) and row.holds_job_for != row.counted_as:
            changed.append(row)
    for call in changed:
        _recount(tx, jobs[call.job_id], call)
    for job in jobs.values():
        if job.unanswered and not job.status.final:
            _follow_calls(tx, job)


def _recount(tx: "Transaction", job: Job, call: Call) -> None:
    before, after = call.counted_as, call.holds_job_for
    counts = dict(job.waits_for or {})
    for reason, change in ((after, 1), (before, -1)):
        if reason:
            counts[reason] = counts.get(reason, 0) + change
    job.update(waits_for={reason: count for reason, count in counts.items() if count > 0} or None)
    if {before, after} - {None, JobWaitsFor.TOOL}:
        tx.tell_parent(job)


def _follow_calls(tx: "Transaction", job: Job) -> None:
    """Set the job's status and clock by what its calls wait for. The last answer makes the job ready."""
    if job.needs_action != (job.status == JobStatus.REQUIRES_ACTION):
        tx.move_job(job, JobStatus.REQUIRES_ACTION if job.needs_action else JobStatus.IN_PROGRESS)
    if job.is_paused and job.deadline is not None:
        job.update(deadline=None, time_left=job.deadline - tx.now)
    elif not job.is_paused and job.time_left is not None:
        job.update(deadline=tx.now + job.time_left, time_left=None)
    if not job.waits_for and job.ready_at is None:
        if job.kind == JobKind.DIRECT:
            tx.then(Work.COMPLETE_DIRECT_JOB, job.id)
        else:
            job.update(ready_at=tx.now)
