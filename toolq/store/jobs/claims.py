"""A loop claims ready jobs, to take their next steps."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from sqlalchemy import func, select, update

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.outcome import Failure
from toolq.core.spec import JobSpec
from toolq.core.statuses import JobStatus
from toolq.database.sql import Arg, Now, Query, Sql, unindexed
from toolq.store.calls import lifecycle
from toolq.store.engine.locks import lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import calls, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import history, inputs, turns

_TRIES = 3
_SET_ASIDE_SECONDS = 5

_tenant = unindexed(jobs.c.tenant)
_ready = (
    select(*Job.columns("settings"))
    .where(jobs.c.ready_at <= Now(), _tenant > Arg("after"))
    .order_by(_tenant, jobs.c.id)
    .limit(Arg("count"))
)
_LOCK_READY = Sql(_ready.with_for_update(skip_locked=True))
READY_IDS = Sql(_ready.with_only_columns(jobs.c.id))
CLAIMED_BY = Sql(select(jobs.c.id, jobs.c.claim).where(jobs.c.owner == Arg("owner")))
_DROP_LONG_ANSWERS = Sql(
    update(calls)
    .where(calls.c.job_id == Arg("job_id"), calls.c.step == Arg("step"), func.length(calls.c.answer) > 32_000)
    .values(answer=Arg("answer"))
)

Known = Callable[[Job], int]
"""Says where the loop's copy of a job's history ends."""


@dataclass(frozen=True, slots=True)
class Claim:
    job: Job
    spec: JobSpec
    new_messages: list[history.StoredMessage]
    """Messages that the loop's copy lacks, where they were cheap to read. It reads any others itself."""


def ready(after_tenant: str, count: int) -> Query:
    """Locks ready jobs, by tenant and then oldest first."""
    return _LOCK_READY(after=after_tenant, count=count)


def claim(tx: Transaction, owner: str, ready_jobs: list[Job], known: Known) -> list[Claim]:
    wanted: list[list[Query[Any]]] = [
        [*history.few_since(job, known(job)), *([history.answers_of(job)] if job.unanswered else [])]
        for job in ready_jobs
    ]
    found = iter(tx.read(*(query for queries in wanted for query in queries)) if any(wanted) else [])
    claims = []
    for job, queries in zip(ready_jobs, wanted, strict=True):
        results = list(islice(found, len(queries)))
        answers = history.append_answers(tx, job, results.pop()) if job.unanswered else []
        inputs.drain(tx, job)
        job.update(owner=owner, claim=job.claim + 1, claimed_at=tx.now, ready_at=None)
        if job.status == JobStatus.QUEUED:
            lifecycle.move_job(tx, job, JobStatus.IN_PROGRESS)
        spec = JobSpec.from_stored(tx.large(job, "settings"))
        claims.append(Claim(job, spec, (results[0] if results else []) + answers))
    return claims


def claim_alone(tx: Transaction, owner: str, job_id: str, known: Known) -> list[Claim]:
    """For finding out which job makes a batch fail."""
    job = lock_job(tx, job_id)
    return claim(tx, owner, [job], known) if job and _is_ready(tx, job) else []


def set_aside(tx: Transaction, job_id: str, cause: str) -> None:
    """Keep a job that cannot be claimed from being first for ever. After a few tries it fails."""
    job = lock_job(tx, job_id, with_conversation=True)
    if job is None or not _is_ready(tx, job):
        return
    job.update(claim_failures=job.claim_failures + 1, ready_at=tx.now + _SET_ASIDE_SECONDS)
    if job.claim_failures >= _TRIES:
        if job.unanswered:  # their size may be the cause, and ending the job reads them too
            note = jsontext.dumps("[Left out: the results of this step were too large.]")
            tx.write(_DROP_LONG_ANSWERS(job_id=job.id, step=job.steps, answer=note))
        turns.end(
            tx, job, Failure(Code.INTERNAL_ERROR, f"toolq could not begin the job's next step: {cause}")
        )


def _is_ready(tx: Transaction, job: Job) -> bool:
    return job.ready_at is not None and job.ready_at <= tx.now
