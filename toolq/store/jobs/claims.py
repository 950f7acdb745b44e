"""A loop claims ready jobs, to take their next steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from sqlalchemy import Double, case, func, select, update

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.outcome import Failure
from toolq.core.spec import JobSpec
from toolq.core.statuses import JobStatus
from toolq.database.sql import Among, Arg, Now, Query, Sql, unindexed
from toolq.store.conversations import history, inputs
from toolq.store.engine.locks import lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import calls, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet.specs import spec_of
from toolq.store.jobs import omissions, step_log, turns

_TRIES = 3
_SET_ASIDE_SECONDS = 5
_COMMIT_SECONDS = 0.25
_LONG_HISTORY = 16

_tenant = unindexed(jobs.c.tenant)
_ready = (
    select(*Job.columns("settings"))
    .where(jobs.c.ready_at.between(Arg("since", Double()), Now()), _tenant > Arg("after"))
    .where(~Among(_tenant, "skipped"))
    .order_by(_tenant, jobs.c.id)
    .limit(Arg("count"))
)
_LOCK_READY = Sql(_ready.with_for_update(skip_locked=True))
READY_IDS = Sql(_ready.with_only_columns(jobs.c.id))
_earliest = func.coalesce(func.min(case((jobs.c.ready_at < Now(), jobs.c.ready_at))), Now())
READY_SINCE = Sql(
    select((_earliest - _COMMIT_SECONDS).label("since")).where(jobs.c.ready_at >= Arg("after", Double())),
    into=lambda since: float(since),
)
"""A time before which no job has become ready since `after`, unless its commit is still under way."""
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
    tried: dict[str, bool]
    """The models that the step has fallen back from since its last wait, and whether each may recover."""
    has_no_omissions: bool
    """True saves the step a read. It is only looked up for a long history."""


def ready(after_tenant: str, count: int, since: float = 0, skipped_tenants: Sequence[str] = ()) -> Query:
    """Locks ready jobs, by tenant and then oldest first.

    While an old snapshot is open, as in a backup, PostgreSQL keeps an index entry for each past step.
    With `since` from `READY_SINCE`, it does not fetch their rows.
    """
    return _LOCK_READY(after=after_tenant, count=count, since=since, skipped=list(skipped_tenants))


def claim(tx: Transaction, owner: str, ready_jobs: list[Job], known: Known) -> list[Claim]:
    wanted: list[tuple[Sequence[Query[Any]], ...]] = [
        (
            history.few_since(tx, job, known(job)),
            [history.answers_of(job)] if job.unanswered else [],
            step_log.failed_tries(job),
            [omissions.ANY(key=job.conversation_key)] if job.message_count > _LONG_HISTORY else [],
        )
        for job in ready_jobs
    ]
    queries = [query for of_job in wanted for query in chain(*of_job)]
    found = iter(tx.read_all(queries) if queries else [])
    claims = []
    for job, of_job in zip(ready_jobs, wanted, strict=True):
        messages, answers, failed, omitted = ([*chain(*islice(found, len(each)))] for each in of_job)
        if job.unanswered:
            history.append_answers(tx, job, answers)
        messages += history.just_written(tx, job)
        inputs.drain(tx, job)
        job.update(owner=owner, claim=job.claim + 1, claimed_at=tx.now, ready_at=None)
        if job.status == JobStatus.QUEUED:
            tx.move_job(job, JobStatus.IN_PROGRESS)
        spec = spec_of(tx, job)
        has_no_omissions = bool(of_job[-1]) and not omitted
        claims.append(Claim(job, spec, messages, step_log.fallen_back_from(failed), has_no_omissions))
    return claims


def claim_new(tx: Transaction, owner: str, job_id: str, known: Known) -> list[Claim]:
    """Claim a job that this transaction has accepted, unless it has to wait or only steers another."""
    job = tx.held(Job, job_id)
    return claim(tx, owner, [job], known) if job and _is_ready(tx, job) else []


def claim_alone(tx: Transaction, owner: str, job_id: str, known: Known) -> list[Claim]:
    """Claim a single job, which helps to find the one that makes a batch fail."""
    job = lock_job(tx, job_id)
    return claim(tx, owner, [job], known) if job and _is_ready(tx, job) else []


def set_aside(tx: Transaction, job_id: str, cause: str) -> None:
    """Keep a job that cannot be claimed from being first for ever. After a few tries it fails."""
    job = lock_job(tx, job_id, with_conversation=True)
    if job is None or not _is_ready(tx, job):
        return
    failure = Failure(Code.INTERNAL_ERROR, f"toolq could not begin the job's next step: {cause}")
    earlier = [step.error for step in chain(*tx.read_all(step_log.failed_tries(job))) if step.error]
    gives_up = 1 + sum(error["code"] == failure.code for error in earlier) >= _TRIES
    ready_at = None if gives_up else tx.now + _SET_ASIDE_SECONDS
    job.update(claim=job.claim + 1, claimed_at=tx.now, ready_at=ready_at)
    step_log.add_failure(tx, job, failure)
    if gives_up:
        if job.unanswered:  # their size may be the cause, and ending the job reads them too
            note = jsontext.dumps("[Left out: the results of this step were too large.]")
            tx.write(_DROP_LONG_ANSWERS(job_id=job.id, step=job.steps, answer=note))
        turns.end(tx, job, failure)


def _is_ready(tx: Transaction, job: Job) -> bool:
    return job.ready_at is not None and job.ready_at <= tx.now
