"""A request to an OpenAI endpoint that answers a job's calls, and so continues that job."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from toolq.core import jsontext
from toolq.core.decider import Decider
from toolq.core.errors import Refused, not_found
from toolq.core.message import Message
from toolq.core.outcome import Success
from toolq.core.route import Route
from toolq.core.spec import JobSpec
from toolq.core.statuses import CallStatus, JobStatus
from toolq.database.sql import Among, Arg, Sql, unindexed
from toolq.store.calls import decisions
from toolq.store.conversations import inputs, writers
from toolq.store.conversations.inputs import Input, InputKind
from toolq.store.engine.locks import calls_of_step, conversation_of, lock_job
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import calls, jobs, messages, openai_requests
from toolq.store.engine.transaction import Transaction
from toolq.store.openai import requests
from toolq.store.queries.output import Cursor

CLIENT_CALLS = Sql(
    select(calls.c.job_id, calls.c.step, jobs.c.conversation_id).where(
        jobs.c.id == calls.c.job_id,
        Among(calls.c.id, "ids"),
        unindexed(calls.c.tenant) == Arg("tenant"),
        calls.c.route == Route.CLIENT.value,
    )
)
_latest_with_history = (
    select(jobs.c.conversation_key)
    .join(openai_requests, openai_requests.c.job_id == jobs.c.id)
    .where(
        openai_requests.c.history_hash == Arg("history_hash"),
        unindexed(jobs.c.status) == JobStatus.COMPLETED.value,
    )
    .order_by(openai_requests.c.created_at.desc())
    .limit(5)
)
STATES = Sql(
    select(*messages.c["position", "message", "raw"])
    .where(messages.c.conversation_key.in_(_latest_with_history), messages.c.raw.is_not(None))
    .order_by(messages.c.conversation_key, messages.c.position)
)
"""The messages that have a model's state, in the last few jobs that began with this history."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumption:
    tenant: str
    user: str | None
    by: Decider
    job_id: str
    step: int
    results: dict[str, Success]
    """By the call's id."""
    remarks: list[dict[str, Any]]
    """The messages that follow the results."""
    agent: str | None
    spec: JobSpec
    request: requests.Request


def resume(tx: Transaction, asked: Resumption) -> Cursor:
    """Store all of the results or none, and return where the reply begins. It can be repeated."""
    job = lock_job(tx, asked.job_id, with_conversation=True)
    if job is None:
        raise not_found("job", asked.job_id)
    writers.admit_to_job(tx, conversation_of(tx, job), job, asked.user)
    # If the job has gone on without this request, its output is searched for from the start.
    event = job.event_count if job.steps == asked.step and not job.status.final else 0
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
        decisions.give_result(tx, asked.tenant, call.id, asked.by, asked.results[call.id])
    remarks = jsontext.fingerprint(asked.remarks) if asked.remarks else None
    if not fresh and not any((call.decision or {}).get("remarks") == remarks for call in given):
        raise Refused(409, "already_decided", "These calls were answered, with other messages after them.")
    for call in fresh:
        uncut = jsontext.for_model(asked.results[call.id].value)  # as it would be at OpenAI
        call.update(decision=(call.decision or {}) | {"remarks": remarks}, answer=uncut)
    if fresh:
        _continue(tx, job, asked)
    return Cursor(job.id, asked.step, requests.add_resuming(tx, job, asked.step, event, asked.request))


def _continue(tx: Transaction, job: Job, asked: Resumption) -> None:
    """From here the job runs as this request says, and with fresh limits: the client's loop has its own."""
    job.update(**asked.spec.to_columns())
    job.renew_allowance()
    if job.deadline is None:
        job.update(time_left=asked.spec.timeout)
    else:
        job.update(deadline=tx.now + asked.spec.timeout)
    if asked.remarks:
        inputs.steer(tx, job, Input(InputKind.STEER, Message.from_client(asked.remarks)))
