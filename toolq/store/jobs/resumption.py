"""A request to an OpenAI endpoint that answers a job's calls, and so continues that job."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, true

from toolq.core import jsontext
from toolq.core.decider import Decider
from toolq.core.errors import Refused, not_found
from toolq.core.message import Message
from toolq.core.outcome import Success
from toolq.core.route import Route
from toolq.core.spec import JobSpec
from toolq.core.statuses import CallStatus, JobStatus
from toolq.database.sql import Among, Arg, Record, Sql, unindexed
from toolq.store.calls import decisions
from toolq.store.engine.locks import calls_of_step, conversation_of, lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, jobs, messages
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import inputs, responses, turns, waiters, writers
from toolq.store.jobs.children import JOBS_OF_TREE
from toolq.store.jobs.inputs import Input, InputKind
from toolq.store.jobs.origins import Waiter
from toolq.store.jobs.responses import ResponseRequest

_CLIENT_CALLS = Sql(
    select(calls.c.id, calls.c.job_id, calls.c.step).where(
        Among(calls.c.id, "ids"),
        unindexed(calls.c.tenant) == Arg("tenant"),
        calls.c.route == Route.CLIENT.value,
    )
)
_SETTINGS = Sql(select(jobs.c.settings).where(jobs.c.id == Arg("id")))
APPROVALS = Sql(
    select(calls.c.id)
    .where(
        Among(calls.c.job_id, JOBS_OF_TREE),
        unindexed(calls.c.status) == CallStatus.AWAITING_APPROVAL.value,
        calls.c.answered != true(),
    )
    .order_by(calls.c.id)
)
"""Those that a job or its sub-agents wait for."""
_latest_with_history = (
    select(jobs.c.conversation_key)
    .where(jobs.c.history_hash == Arg("history_hash"), unindexed(jobs.c.status) == JobStatus.COMPLETED.value)
    .order_by(jobs.c.created_at.desc())
    .limit(5)
)
_RAWS = Sql(
    select(*messages.c["position", "message", "raw"])
    .where(messages.c.conversation_key.in_(_latest_with_history), messages.c.raw.is_not(None))
    .order_by(messages.c.conversation_key, messages.c.position)
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumption:
    tenant: str
    user: str | None
    by: Decider
    job_id: str
    step: int
    results: dict[str, str]
    """By the call's id."""
    remarks: list[dict[str, Any]]
    """The messages that follow the results."""
    agent: str | None
    model: str | None
    """None keeps the job's."""
    spec: JobSpec
    waiter: Waiter
    response: ResponseRequest | None = None


def client_calls(store: Store, tenant: str, ids: list[str]) -> list[Record]:
    """Those of these ids that name calls of the tenant's which no worker runs."""
    return store.rows(_CLIENT_CALLS(tenant=tenant, ids=ids))


def spec_of(store: Store, job_id: str) -> JobSpec | None:
    return next((JobSpec.from_stored(found["settings"]) for found in store.rows(_SETTINGS(id=job_id))), None)


def messages_with_raw(store: Store, history_hash: str) -> list[Record]:
    """Of the last few jobs that began with this history, oldest first: the messages that have a `raw`."""
    return store.rows(_RAWS(history_hash=history_hash))


def resume(tx: Transaction, asked: Resumption) -> None:
    """Store all of the results or none. Doing the same again changes nothing, and is no error."""
    job = lock_job(tx, asked.job_id, with_conversation=True)
    if job is None:
        raise not_found("job", asked.job_id)
    writers.admit_to_job(tx, conversation_of(tx, job), job, asked.user)
    waiters.attach(tx, job.id, asked.waiter)
    step = calls_of_step(tx, job, asked.step)
    given = [call for call in step if call.id in asked.results]
    others = [call for call in step if call.id not in asked.results and not call.answered]
    if missing := [call.id for call in others if call.status == CallStatus.AWAITING_RESULT]:
        message = (
            f"messages: each call of a reply needs a tool message. These have none: {', '.join(missing)}."
        )
        raise Refused(400, "invalid_request", message)
    fresh = [call for call in given if call.status == CallStatus.AWAITING_RESULT]
    if job.status.final and not all(call.decision for call in given):
        raise Refused(409, "job_ended", f"The job {job.id} was {job.status} before it had these results.")
    if fresh and job.agent != asked.agent:
        its = f"`agent/{job.agent}`" if job.agent else "a model that is no agent"
        message = f"model: these results are for the job {job.id}, which goes on only with {its}."
        raise Refused(400, "invalid_request", message)

    for call in given:
        decisions.give_result(tx, asked.tenant, call.id, asked.by, Success(asked.results[call.id]))
    remarks = jsontext.fingerprint(asked.remarks) if asked.remarks else None
    if not fresh and not any((call.decision or {}).get("remarks") == remarks for call in given):
        raise Refused(409, "already_decided", "These calls were answered, with other messages after them.")
    for call in fresh:
        uncut = jsontext.well_formed(asked.results[call.id])  # as it would be at OpenAI
        call.update(decision=(call.decision or {}) | {"remarks": remarks}, answer=uncut)
    if fresh:
        _continue(tx, job, asked)
    if asked.response:
        responses.add(tx, job.id, asked.step, asked.response)


def awaits_approval(job_id: str, call_ids: list[str], place: str | None = None) -> Refused:
    message = (
        f"The job {job_id} waits for a person to approve or reject {', '.join(call_ids)}. "
        f"Follow it at {place or f'/v1/jobs/{job_id}'}."
    )
    return Refused(409, "approval_required", message)


def _continue(tx: Transaction, job: Job, asked: Resumption) -> None:
    """From here the job runs as this request says, and with fresh limits: the client's loop has its own."""
    job.update(model=asked.model or job.model, settings=asked.spec.to_stored())
    turns.renew_limits(job)
    if job.deadline is None:
        job.update(time_left=asked.spec.timeout)
    else:
        job.update(deadline=tx.now + asked.spec.timeout)
    if asked.remarks:
        inputs.steer(tx, job, Input(InputKind.STEER, Message.from_client(asked.remarks)))
