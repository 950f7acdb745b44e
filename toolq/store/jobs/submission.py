"""Accepting a job."""

from dataclasses import replace

from sqlalchemy import and_, func, select, text

from toolq.core.errors import Refused
from toolq.core.spec import JobKind, JobSpec
from toolq.core.statuses import JobStatus
from toolq.database.sql import Arg, Record, Sql, arguments_for, unindexed
from toolq.store.conversations import inputs, writers
from toolq.store.conversations.inputs import InputKind
from toolq.store.conversations.lookup import lookup_of
from toolq.store.engine import tables
from toolq.store.engine.rows import Conversation, Job, new_id
from toolq.store.engine.rows.conversation import Ownership
from toolq.store.engine.tables import conversations
from toolq.store.engine.tables.job_tables import QUEUED_IN_TURN, WAITS_FOR_ITS_TIME
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.fleet.specs import spec_of
from toolq.store.jobs import creation, reports, turns
from toolq.store.jobs.creation import Submission, add_job

# The update changes nothing. It is there to lock and return a row that already exists.
_OPEN_CONVERSATION = Sql(
    lambda dialect: (
        dialect.insert(conversations)
        .values(
            **arguments_for(conversations, "key", "lookup"),
            turns=0,
            open_jobs=0,
            message_count=0,
            input_count=0,
            ownership=Ownership.UNCLAIMED.value,
            notices=0,
        )
        .on_conflict_do_update(index_elements=["lookup"], set_={"turns": conversations.c.turns})
        .returning(*Conversation.columns())
    )
)
_jobs = tables.jobs.c
_open = select(*Job.columns()).where(*creation.OPEN_IN_CONVERSATION).limit(BATCH).with_for_update()
_is_queued_input = and_(_jobs.blocked_by.is_not(None), _jobs.kind != JobKind.FOLLOW_UP.value)
# Counting back from the last job reads none of the finished ones before it.
_first_open_turn = (
    select(_jobs.turn)
    .where(*creation.OPEN_IN_CONVERSATION)
    .order_by(_jobs.turn.desc())
    .offset(Arg("behind"))
    .limit(1)
    .correlate(None)
    .scalar_subquery()
)
_LOCK_QUEUED_INPUTS = Sql(_open.where(_is_queued_input).order_by(_jobs.turn.desc()))
_LOCK_OTHER_OPEN_JOBS = Sql(_open.where(~_is_queued_input).order_by(_jobs.turn))
_LOCK_RUNNING_JOB = Sql(_open.where(_jobs.turn == _first_open_turn))
BY_IDEMPOTENCY_KEY = Sql(
    select(tables.inputs.c.job_id.label("id"), tables.inputs.c.request_hash).where(
        tables.inputs.c.idempotency_key == Arg("key")
    )
)
_count = select(func.count().label("count"))
_of_tenant = _count.where(unindexed(_jobs.tenant) == Arg("tenant"))
_begun = _count.where(
    _jobs.status.in_((JobStatus.IN_PROGRESS, JobStatus.REQUIRES_ACTION)), _jobs.tenant == Arg("tenant")
)
COUNT_OPEN = Sql(
    select(
        (_begun.scalar_subquery() + _of_tenant.where(text(QUEUED_IN_TURN)).scalar_subquery()).label("count")
    )
)
"""It leaves out the jobs that wait for their `run_at`, and reads none of them."""
COUNT_WAITING = Sql(_of_tenant.where(text(WAITS_FOR_ITS_TIME)))


def submit(tx: Transaction, asked: Submission) -> str | None:
    """Store the job and give its id, or that of the job that it steers. Raises `AlreadySubmitted`.

    Returns None if more jobs must be interrupted first; call it again.

    Of two requests that race with one idempotency key, the later fails on the unique index, is run
    again, and then finds the earlier.
    """
    conversation = open_conversation(tx, asked)
    # A replay has its original's user, whoever has claimed the conversation since.
    if asked.kind != JobKind.REPLAY:
        writers.admit(tx, conversation, asked.tenant, asked.user, asked.private)
    if asked.after_turn is not None and not _is_last(tx, conversation, asked.after_turn):
        raise Overtaken(409, "conversation_busy", "The conversation has a later job.")
    # A direct call waits at its own gate, and a firing is due by the time that it is admitted.
    if asked.run_at and asked.run_at > tx.now and not (asked.kind == JobKind.DIRECT or asked.schedule):
        tx.announce("due", asked.run_at - tx.now)
        return creation.add_job_without_turn(tx, conversation, asked).id
    if conversation.open_jobs and asked.if_busy == "interrupt":
        interrupt(tx, conversation)
        if conversation.open_jobs:
            return None
    elif conversation.open_jobs and asked.if_busy == "steer" and not asked.schedule:
        [record] = tx.rows(_LOCK_RUNNING_JOB(key=conversation.key, behind=conversation.open_jobs - 1))
        running = tx.load(Job, record)
        is_alike = (running.user, running.agent) == (asked.user, asked.agent)
        if is_alike and running.kind != JobKind.DIRECT and not (asked.by_token and running.overrides):
            return _steer(tx, running, asked)
    return add_job(tx, conversation, asked).id


def open_conversation(tx: Transaction, asked: Submission) -> Conversation:
    """Lock the job's conversation, which is made if it is new. Raises `AlreadySubmitted`."""
    queries = [_OPEN_CONVERSATION(key=new_id("cv"), lookup=lookup_of(asked.tenant, asked.conversation_id))]
    if asked.idempotency_key:
        queries.append(BY_IDEMPOTENCY_KEY(key=asked.idempotency_key))
    [record], *earlier = tx.read(*queries)
    if earlier and earlier[0]:
        raise AlreadySubmitted(earlier[0][0])
    return tx.load(Conversation, record)


def _is_last(tx: Transaction, conversation: Conversation, turn: int) -> bool:
    """Whether the job of this turn has ended, and only follow-ups have come since."""
    later = reports.straight_after(tx, conversation.key, turn) if 0 < turn < conversation.turns else []
    still_open = sum(job.finished_at is None for job in later)
    return 0 < turn + len(later) == conversation.turns and conversation.open_jobs == still_open


def interrupt(tx: Transaction, conversation: Conversation) -> None:
    """Cancel a batch of the open jobs, in the order that decides whose input joins the history."""
    queued, others = tx.read(
        *(sql(key=conversation.key) for sql in (_LOCK_QUEUED_INPUTS, _LOCK_OTHER_OPEN_JOBS))
    )
    for record in queued:  # last first, so that none has its turn on its way out
        turns.end(tx, tx.load(Job, record), turns.CANCELLED, is_last=len(others) == 1)
    if len(queued) < BATCH:
        # In turn, so that each follow-up begins. Otherwise the model would never hear its call's outcome.
        for record in others:
            turns.end(tx, tx.load(Job, record), turns.CANCELLED)


def _steer(tx: Transaction, job: Job, asked: Submission) -> str:
    if asked.most_unread and job.unread + len(asked.messages) > asked.most_unread:
        message = (
            f"The job {job.id} has {job.unread:,} messages unread, and TOOLQ_MAX_INPUT_MESSAGES is "
            f"{asked.most_unread:,}. Wait for its next step, or cancel it."
        )
        raise Refused(409, "conversation_busy", message)
    given, unread = asked.as_input(InputKind.STEER), inputs.unread_bytes(tx, job)
    inputs.steer(tx, job, given)  # first, since only then is the size of its files known
    if unread and asked.most_unread_bytes and inputs.unread_bytes(tx, job) > asked.most_unread_bytes:
        message = (
            f"The job {job.id} has {unread:,} bytes of input unread, and TOOLQ_MAX_BODY_BYTES is "
            f"{asked.most_unread_bytes:,}. Wait for its next step, or cancel it."
        )
        raise Refused(409, "conversation_busy", message)
    if job.kind == JobKind.FOLLOW_UP:
        _give_limits(tx, job, asked.spec)
    return job.id


def _give_limits(tx: Transaction, follow_up: Job, own: JobSpec) -> None:
    """A follow-up has only another job's leftover limits, so a message that steers it brings its own."""
    spec = replace(
        spec_of(tx, follow_up),
        max_steps=own.max_steps,
        max_tool_calls=own.max_tool_calls,
        max_total_tokens=own.max_total_tokens,
        max_cost=own.max_cost,
        tool_choice="none" if own.tool_choice == "none" else None,
    )
    follow_up.update(**spec.to_columns())
    follow_up.renew_allowance()


class Overtaken(Refused):
    """The job was to follow one that is not its conversation's last."""


class AlreadySubmitted(Exception):
    """The idempotency key has a job. It is an exception so that the conversation made for it is undone."""

    def __init__(self, earlier: Record) -> None:
        self.earlier = earlier
