"""A row for each request to a model: who answered, what that cost, or why it failed."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import case, select

from toolq.core.outcome import Failure
from toolq.core.usage import Payment, Usage
from toolq.database.sql import Arg, Query, Sql, arguments_for, insert_into, upsert
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import jobs, steps
from toolq.store.engine.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Step:
    """One request. A job's step is the one that was answered, after any that failed."""

    claim: int
    summary: int
    """Which of its claim's summaries it asked for, or 0 if it asked for the job's step."""
    number: int
    """The step that the job was at, from 1."""
    model: str | None
    started_at: float
    finished_at: float
    position: int | None
    """Where its reply is in the history, if that became the job's step."""
    usage_counts: list[int] | None
    """None until a reply has been charged. A failed request may have had a late or unusable one."""
    error: dict[str, Any] | None
    """Its `code` and `message`, and for a provider's failure its `kind` and `status`."""
    retry_at: float | None
    may_recover: bool | None
    """Set if the job fell back to another model: whether this one is worth asking again after a wait."""

    @property
    def usage(self) -> Usage:
        return Usage(*self.usage_counts or ())


_of_job = steps.c.job_id == Arg("job_id")
_rows = select(*(column for column in steps.c if column is not steps.c.job_id)).where(_of_job)
# Each step takes at least one claim, so the bound on `claim` lets the index skip the earlier steps.
_of_steps = _rows.where(
    steps.c.claim >= Arg("first"), steps.c.number.between(Arg("first"), Arg("last")), steps.c.summary == 0
).order_by(steps.c.claim)
_OF_STEPS = Sql(_of_steps, into=Step)
_ANSWERED = Sql(_of_steps.where(steps.c.position.is_not(None)), into=Step)
_FAILED_SINCE = Sql(
    _of_steps.where(steps.c.error.is_not(None), steps.c.finished_at > Arg("since")), into=Step
)
_paid = _rows.where(steps.c.usage_counts.is_not(None)).order_by(steps.c.claim.desc(), steps.c.summary.desc())
PAID = Sql(_paid, into=Step)
LAST_PAID = Sql(_paid.limit(1), into=Step)

_ADD_ANSWER = insert_into(
    steps,
    "job_id",
    "claim",
    "summary",
    "number",
    "model",
    "started_at",
    "finished_at",
    "position",
    "usage_counts",
)

_last_error = (
    select(steps.c.error)
    .where(steps.c.job_id == jobs.c.id, steps.c.error.is_not(None))
    .order_by(steps.c.claim.desc())
    .limit(1)
)
MODEL_ERROR = case((jobs.c.model_failures > 0, _last_error.scalar_subquery())).label("model_error")
"""A column for a query on jobs: why the last request failed, for a job that is retrying its step."""


def of_steps(job_id: str, first: int, last: int) -> Query[Step]:
    """Select the requests for these steps, in order, without those for summaries."""
    return _OF_STEPS(job_id=job_id, first=first, last=last)


def answered(job_id: str, first: int, last: int) -> Query[Step]:
    """Select the answered request of each of these steps that the job has taken, in order."""
    return _ANSWERED(job_id=job_id, first=first, last=last)


def failed_tries(job: Job) -> list[Query[Step]]:
    """Select the open step's failures since the job's last retry. If no claim failed, return no query."""
    step = job.steps + 1
    query = _FAILED_SINCE(job_id=job.id, first=step, last=step, since=job.retried_at or 0)
    return [query] if job.claim > job.steps else []


def fallen_back_from(failed: list[Step]) -> dict[str, bool]:
    """Return the models that failed since the step's last wait, and whether each may recover."""
    tried: dict[str, bool] = {}
    for step in failed:
        if step.model:  # a request whose orchestrator was lost says nothing of any model
            tried = {} if step.may_recover is None else tried | {step.model: step.may_recover}
    return tried


def add_answer(tx: Transaction, job: Job, payment: Payment, position: int, *, is_new: bool) -> None:
    """Call it before the job counts the step. A request that `is_new` has no row yet."""
    known: dict[str, Any] = {"started_at": job.claimed_at, "finished_at": tx.now, "position": position}
    known |= {"model": payment.model, "usage_counts": payment.usage.to_list()}
    if is_new:  # a plain insert can be merged with those of other jobs
        tx.write(_ADD_ANSWER(job_id=job.id, claim=job.claim, summary=0, number=job.steps + 1, **known))
    else:
        _write(tx, job, job.claim, known)


def add_payment(tx: Transaction, job: Job, payment: Payment) -> None:
    """Store the cost of a reply that is no step. Its request may also be stored as a failure."""
    known = {"model": payment.model, "usage_counts": payment.usage.to_list()}
    _write(tx, job, payment.claim, known, summary=payment.summary, seconds=payment.seconds)


def add_failure(
    tx: Transaction, job: Job, failure: Failure, model: str | None = None, *, falls_back: bool = False
) -> None:
    """Store the latest claim's failure. If another try follows, set the job's `ready_at` first."""
    known = {
        "started_at": job.claimed_at,
        "finished_at": tx.now,
        "error": failure.error,
        "retry_at": job.ready_at,
        "may_recover": failure.retry if falls_back else None,
    }
    _write(tx, job, job.claim, known | ({"model": model} if model else {}))


def _write(
    tx: Transaction, job: Job, claim: int, known: dict[str, Any], summary: int = 0, seconds: float = 0
) -> None:
    key = {"job_id": job.id, "claim": claim, "summary": summary}
    if_new = {"number": job.steps + 1, "started_at": tx.now - seconds, "finished_at": tx.now}
    row = key | if_new | known
    tx.write(_upsert(tuple(row), tuple(known))(**row))


@cache
def _upsert(inserted: tuple[str, ...], updated: tuple[str, ...]) -> Sql:
    return upsert(steps, on_conflict=arguments_for(steps, *updated), values=arguments_for(steps, *inserted))
