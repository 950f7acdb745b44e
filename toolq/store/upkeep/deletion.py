"""Removing content for good. Holds on effects stay: they are only hashes."""

from sqlalchemy import delete, false, or_, select

from toolq.core.errors import Refused, not_found
from toolq.core.statuses import WaitsFor
from toolq.database.sql import Among, Arg, Sql, unindexed
from toolq.store import audit
from toolq.store.conversations.history import delete_histories
from toolq.store.conversations.lookup import lookup_of
from toolq.store.engine.locks import locked_conversations
from toolq.store.engine.rows import Call, Conversation, Job
from toolq.store.engine.tables import (
    calls,
    conversations,
    events,
    inputs,
    jobs,
    messages,
    openai_requests,
    responses,
    steps,
    submissions,
    webhooks,
)
from toolq.store.engine.transaction import Transaction

_LOCK_CONVERSATION = Sql(
    select(conversations).where(conversations.c.lookup == Arg("lookup")).with_for_update(),
    Conversation.snapshot,
)
# A worker that is closing an attempt holds only its job's lock, and must not add an event afterwards.
_LOCK_JOBS = Sql(
    select(*jobs.c["id", "conversation_key", "root_job_id", "turn", "finished_at"])
    .where(Among(jobs.c.conversation_key, "keys"))
    .order_by(jobs.c.id)
    .with_for_update(),
    Job.snapshot,
)
_top = jobs.alias("top")
_children = select(jobs.c.conversation_key).where(
    Among(jobs.c.root_job_id, select(_top.c.id).where(_top.c.conversation_key == Arg("key")))
)
_LOCK_CHILDRENS_CONVERSATIONS = Sql(locked_conversations(Among(conversations.c.key, _children)))
OUTLIVES_JOB = or_(
    calls.c.finished_at.is_(None),
    calls.c.unreported_in.is_not(None),
    calls.c.waits_for == WaitsFor.AGENTS_END,
)
_calls_of_jobs = select(*calls.c["id", "child_job_id", "details"]).where(Among(calls.c.job_id, "ids"))
_STILL_RUNNING = Sql(_calls_of_jobs.where(OUTLIVES_JOB).limit(1), Call.snapshot)
_UNSETTLED = Sql(
    _calls_of_jobs.where(unindexed(calls.c.waits_for) == WaitsFor.SETTLEMENT.value).limit(1), Call.snapshot
)
_DELETE_JOBS = [
    Sql(delete(column.table).where(Among(column, "ids")))
    for column in (
        calls.c.job_id,
        events.c.job_id,
        inputs.c.job_id,
        messages.c.conversation_key,  # of the inputs that never joined the history
        responses.c.job_id,
        steps.c.job_id,
        submissions.c.same_as,
        webhooks.c.job_id,
        jobs.c.id,
    )
]
_DELETE_JOBS.append(
    Sql(
        delete(openai_requests).where(
            Among(openai_requests.c.job_id, "ids"), openai_requests.c.unstored == false()
        )
    )
)


def delete_conversation(tx: Transaction, tenant: str, conversation_id: str) -> None:
    lookup = lookup_of(tenant, conversation_id)
    if found := tx.rows(_LOCK_CONVERSATION(lookup=lookup)):
        delete_locked(tx, found[0])
    elif not audit.blank_conversation(tx, lookup):
        raise not_found("conversation", conversation_id)


def delete_locked(tx: Transaction, conversation: Conversation) -> None:
    """Delete a locked conversation, and those of its jobs' sub-agents."""
    if conversation.open_jobs:
        raise Refused(
            409, "conversation_busy", "The conversation has an open job. Cancel it, or wait for its end."
        )
    key = conversation.key
    keys = [key, *(each["key"] for each in tx.rows(_LOCK_CHILDRENS_CONVERSATIONS(key=key)))]
    found = tx.rows(_LOCK_JOBS(keys=keys))
    if root := next((job.root_job_id for job in found if job.conversation_key == key), None):
        message = f"It is a sub-agent's conversation, and is deleted with that of the job {root}."
        raise Refused(409, "child_job", message)
    if waiting := next((job.id for job in found if not job.turn and job.finished_at is None), None):
        message = f"The conversation's job {waiting} waits for its `run_at`. Cancel it, or wait for its end."
        raise Refused(409, "conversation_busy", message)
    job_ids = [job.id for job in found]
    running, unsettled = tx.read(_STILL_RUNNING(ids=job_ids), _UNSETTLED(ids=job_ids))
    if running:
        advice = "Cancel it, or wait for" if running[0].detached else "It is `at_most_once`, so wait for"
        if running[0].child_job_id and not running[0].detached:
            advice = "It is a sub-agent's, so wait for"
        message = f"The conversation's call {running[0].id} is still open. {advice} its outcome."
        raise Refused(409, "conversation_busy", message)
    if unsettled:  # its row is all that stops an equal call, and without it nobody could free its hold
        message = f"The conversation's call {unsettled[0].id} has an unknown outcome. Resolve it first."
        raise Refused(409, "unresolved_call", message)
    delete_jobs(tx, job_ids)
    delete_histories(tx, keys)
    audit.blank_conversation(tx, conversation.lookup)


def delete_jobs(tx: Transaction, job_ids: list[str]) -> None:
    """The caller must hold the jobs' locks."""
    for statement in _DELETE_JOBS:
        tx.write(statement(ids=job_ids))
