"""The requests that began or resumed a job, so that a repeated one starts no second job.

Most clients send no idempotency key. A request then joins the job of an equal one in two cases: that job
awaits a person or a due time, or the request is an SDK's retry and that job's reply has reached nobody.
"""

import time
from dataclasses import dataclass, field, replace

from sqlalchemy import select, update

from toolq.core.errors import Refused
from toolq.core.statuses import JobStatus, JobWaitsFor
from toolq.database.sql import Arg, Query, Sql, arguments_for
from toolq.store.engine.locks import lock_job, lock_on_number
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import jobs, openai_requests
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import submission, turns
from toolq.store.jobs.creation import Submission
from toolq.store.openai import responses
from toolq.store.openai.responses import ResponseRequest
from toolq.store.queries.output import DUE_MUCH_LATER

_SHORTEST_PAUSE = 0.375
"""No SDK sends a retry sooner after the try before it."""
_LATEST_EQUALS = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    fingerprint: str
    """A hash of the API key, the endpoint and the body, which has the `user`."""
    waiter: str | None
    """The request's own id, or None if it has an idempotency key. Its row has it until it gets its reply."""
    retry: int | None = None
    """How many tries came before it, if an SDK says so and it has no idempotency key."""
    retry_window: float = 0
    """At most how many seconds ago its first try was sent."""
    arrived: float = field(default_factory=time.monotonic)
    unstored: bool = False
    response: ResponseRequest | None = None
    history_hash: str | None = None
    """Lets the next request of a loop with the legacy `functions` find this one's job."""
    after_turn: int | None = None


@dataclass(frozen=True, slots=True)
class _Equal:
    """An earlier request with the same fingerprint. Its job's fields are None if that has been pruned."""

    job_id: str
    created_at: float
    retry: int | None
    waiter: str | None
    status: str | None
    waits_for: dict[str, int] | None
    call_count: int | None
    finished_at: float | None


_rows = openai_requests.c
_EQUALS = Sql(
    select(
        *_rows["job_id", "created_at", "retry", "waiter"],
        *jobs.c["status", "waits_for", "call_count", "finished_at"],
    )
    .outerjoin(jobs, jobs.c.id == _rows.job_id)
    .where(_rows.fingerprint == Arg("fingerprint"))
    .order_by(_rows.created_at.desc())
    .limit(_LATEST_EQUALS),
    into=_Equal,
)
_ADD = Sql(
    lambda dialect: (
        (insert := dialect.insert(openai_requests).values(arguments_for(openai_requests)))
        .on_conflict_do_update(index_elements=["job_id", "step"], set_={"waiter": insert.excluded.waiter})
        .returning(_rows.event)
    )
)
_of_job = _rows.job_id == Arg("job_id")
_TAKE_OVER = Sql(
    update(openai_requests)
    .where(_of_job, _rows.step == 0)
    .values(arguments_for(openai_requests, "waiter", "retry"))
)
_ANSWERED = Sql(update(openai_requests).where(_of_job, _rows.waiter == Arg("waiter")).values(waiter=None))
_LAST_WAITER = Sql(select(_rows.waiter).where(_of_job).order_by(_rows.step.desc()).limit(1))
_UNSTORED_WITH_KEY = Sql(select(_rows.job_id).where(_rows.idempotency_key == Arg("key")))


# Equal first tries are different requests, so they do not wait for each other.
_LOCK_FOR_FIRST_TRY = lock_on_number(shared=True)
_LOCK_FOR_RETRY = lock_on_number()


def submit(tx: Transaction, asked: Submission, request: Request) -> str | None:
    """Do as `submission.submit`, unless the request joins an earlier job."""
    if earlier := join(tx, request):
        return earlier
    job_id = submission.submit(tx, replace(asked, after_turn=request.after_turn))
    # The key's job is not stored, or the line above would have raised `AlreadySubmitted`.
    if asked.idempotency_key and (gone := tx.first(_UNSTORED_WITH_KEY(key=asked.idempotency_key))):
        message = (
            f"This Idempotency-Key began the job {gone['job_id']}, which has ended and been deleted because "
            "of `store: false`. Use a new key to run the request again."
        )
        raise Refused(409, "not_stored", message)
    if job_id and (job := tx.held(Job, job_id)):
        tx.write(_row_for(tx, job, 0, 0, request, asked.idempotency_key))
    return job_id


def add_resuming(tx: Transaction, job: Job, step: int, event: int, request: Request) -> int:
    """Return the event after which the request's output begins. A repeated request gets the first one's."""
    return int(tx.rows(_row_for(tx, job, step, event, request))[0]["event"])


def _row_for(
    tx: Transaction, job: Job, step: int, event: int, request: Request, key: str | None = None
) -> Query:
    if request.response:
        responses.add(tx, job, step, request.response)
    return _ADD(
        job_id=job.id,
        step=step,
        event=event,
        created_at=tx.now,
        fingerprint=None if step else request.fingerprint,
        retry=request.retry,
        waiter=request.waiter,
        history_hash=request.history_hash,
        unstored=request.unstored,
        idempotency_key=key if request.unstored else None,
        prune_in=job.conversation_key if request.unstored else None,
    )


def join(tx: Transaction, request: Request) -> str | None:
    """Return the job that the request joins, or None if a new job is safe. Raises `Refused` if neither is.

    Call it before taking any other lock. Of two tries that race, the later then sees the other's job.
    """
    if request.waiter is None:
        return None
    if request.retry is not None:
        lock = _LOCK_FOR_RETRY if request.retry else _LOCK_FOR_FIRST_TRY
        tx.write(lock(number=int(request.fingerprint[:15], 16)))
    equals = tx.rows(_EQUALS(fingerprint=request.fingerprint))
    for each in equals:
        waits = (each.waits_for or {}) if each.finished_at is None else {}
        if JobWaitsFor.APPROVAL in waits or (
            JobWaitsFor.PAUSED in waits and tx.rows(DUE_MUCH_LATER(tree=each.job_id))
        ):
            # With no waiter, no disconnect cancels the job.
            tx.write(_TAKE_OVER(job_id=each.job_id, waiter=None, retry=each.retry))
            return each.job_id
    return None if request.retry is None else _join_other_try(tx, request, request.retry, equals)


def _join_other_try(tx: Transaction, request: Request, retry: int, equals: list[_Equal]) -> str | None:
    earliest_retry = tx.now - (time.monotonic() - request.arrived) + _SHORTEST_PAUSE
    tries = []
    for each in equals:
        if each.retry is None or (each.finished_at and not each.call_count):
            continue  # It is no SDK's, or its job did nothing that could be repeated.
        if each.retry > retry and each.created_at > earliest_retry:
            raise _refusal(each)  # This try was so slow that its retry has overtaken it.
        if each.retry < retry and each.created_at > tx.now - request.retry_window:
            tries.append(each)
    awaited = [each for each in tries if each.waiter and each.status not in (None, JobStatus.CANCELLED)]
    if len(awaited) == 1:
        tx.write(_TAKE_OVER(job_id=awaited[0].job_id, waiter=request.waiter, retry=retry))
        return awaited[0].job_id
    if tries:
        raise _refusal(tries[0])
    return None


def answered(tx: Transaction, job_id: str, waiter: str) -> None:
    """Note that the reply has been sent, so that another caller's retry does not take the job for its own."""
    tx.write(_ANSWERED(job_id=job_id, waiter=waiter))


def abandon(tx: Transaction, job_id: str, waiter: str) -> None:
    """Cancel the job of a client that has gone, unless a later request has taken the job over."""
    job = lock_job(tx, job_id, with_conversation=True)
    if job and not job.status.final and tx.first(_LAST_WAITER(job_id=job_id)) == {"waiter": waiter}:
        turns.end(tx, job, turns.CANCELLED)


def _refusal(other: _Equal) -> Refused:
    message = (
        f"The SDK has sent this request more than once. Another try began the job {other.job_id}, which "
        "this one cannot join, and a second job could repeat its calls. Send an Idempotency-Key, and every "
        "try joins."
    )
    return Refused(409, "retry_refused", message)
