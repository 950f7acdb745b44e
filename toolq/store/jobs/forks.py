"""A new conversation that begins with a copy of another's messages.

A long history is copied over several transactions, into a conversation that no id leads to until it is
whole. What a crash leaves of one is pruned and erased like any fork that never got a job.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from sqlalchemy import insert, select

from toolq.core.errors import Refused, not_found
from toolq.database.sql import Arg, Sql
from toolq.store.conversations import files, writers
from toolq.store.conversations.history import SIZE, delete_histories, select_messages
from toolq.store.conversations.lookup import FIND_KEY, lookup_of
from toolq.store.engine.locks import locked_conversations
from toolq.store.engine.rows import Conversation, Job, new_id
from toolq.store.engine.store import Store
from toolq.store.engine.tables import conversations, jobs, messages
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import creation, omissions, reports

BATCH_MESSAGES = 1000
_BATCH_BYTES = 4 * 1024 * 1024

_LOCK_SOURCE = Sql(locked_conversations(conversations.c.lookup == Arg("lookup")))
_LOCK_COPY = Sql(locked_conversations(conversations.c.key == Arg("key")))
_BY_KEY = Sql(select(conversations.c.key).where(conversations.c.key == Arg("key")))
_top, _child = jobs.alias("top"), jobs.alias("child")
_TOP_OF_TREE = Sql(
    select(*conversations.c["ownership", "owner"]).where(
        _child.c.conversation_key == Arg("key"),
        _child.c.turn == 1,
        _top.c.id == _child.c.root_job_id,
        conversations.c.key == _top.c.conversation_key,
    ),
    Conversation.snapshot,
)

_job = select(*jobs.c["id", "conversation_key", "turn", "turn_start", "message_count", "unanswered"])
_JOB = Sql(_job.where(jobs.c.id == Arg("id")), Job.snapshot)
_RUNNING_JOB = Sql(_job.where(*creation.OPEN_IN_CONVERSATION).order_by(jobs.c.turn).limit(1), Job.snapshot)
_FIRST_TO_BEGIN = Sql(
    _job.where(jobs.c.conversation_key == Arg("key"), jobs.c.turn >= Arg("turn"), jobs.c.message_count > 0)
    .order_by(jobs.c.turn)
    .limit(1),
    Job.snapshot,
)
_in_source = (messages.c.conversation_key == Arg("key"), messages.c.position < Arg("end"))
_LAST_OF_ANOTHER_JOB = Sql(
    select(messages.c.position)
    .where(*_in_source, messages.c.job_id != Arg("job_id"))
    .order_by(messages.c.position.desc())
    .limit(1)
)
_in_batch = (*_in_source, messages.c.position >= Arg("start"))
_SIZES = Sql(select(SIZE.label("size")).where(*_in_batch).order_by(messages.c.position))
_WITH_FILES = select_messages(*_in_batch, messages.c.file_bytes.is_not(None))
_copied = [column for column in messages.c if column is not messages.c.conversation_key]
_COPY = Sql(
    insert(messages).from_select(
        [messages.c.conversation_key, *_copied], select(Arg("to").label("to"), *_copied).where(*_in_batch)
    )
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Fork:
    """With neither job named, it has all of the messages."""

    tenant: str
    source_id: str
    conversation_id: str
    before_job: str | None = None
    after_job: str | None = None
    """The follow-ups that came straight after it are copied too."""
    before_position: int | None = None
    """Of a message that is stored. It takes the place of both jobs."""


@dataclass(frozen=True, slots=True)
class _Copying:
    source_key: str
    key: str
    message_count: int


def fork(store: Store, asked: Fork) -> Iterator[Literal[True]]:
    """Copy the history, and yield between transactions. A short one needs only one. Raises `Refused`."""
    copying, whole = store.run(_begin, asked)
    try:
        while not whole:
            yield True
            started = time.monotonic()
            whole = store.run(_go_on, asked, copying)
            if store.pool.dialect == "sqlite":
                time.sleep(time.monotonic() - started)  # its other writers poll for the one lock
    except Refused:
        store.run(delete_histories, [copying.key])
        raise


def _begin(tx: Transaction, asked: Fork) -> tuple[_Copying, bool]:
    found = tx.rows(_LOCK_SOURCE(lookup=lookup_of(asked.tenant, asked.source_id)))
    if not found:
        raise not_found("conversation", asked.source_id)
    source, key = tx.load(Conversation, found[0]), new_id("cv")
    copying = _Copying(source.key, key, _messages_to_copy(tx, source, asked))
    empty = {"turns": 0, "open_jobs": 0, "message_count": 0}
    # A sub-agent's conversation is closed to every user, so its fork is owned like the top of its tree.
    top = (tx.first(_TOP_OF_TREE(key=source.key)) if source.owner else None) or source
    owner = {"ownership": top.ownership, "owner": top.owner}
    copy = tx.add(Conversation.new(key=key, lookup=key, forked_at=tx.now, **owner, **empty))
    writers.copy(tx, asked.tenant, source.key, key)
    return copying, _copy_batch(tx, asked, copying, copy)


def _go_on(tx: Transaction, asked: Fork, copying: _Copying) -> bool:
    found = tx.rows(_LOCK_COPY(key=copying.key))
    if not found:  # one of its writers has been erased
        raise not_found("conversation", asked.source_id)
    return _copy_batch(tx, asked, copying, tx.load(Conversation, found[0]))


def _copy_batch(tx: Transaction, asked: Fork, copying: _Copying, copy: Conversation) -> bool:
    """Copy the next messages, and return whether the copy is now whole and has its id."""
    start = copy.message_count
    most = min(start + BATCH_MESSAGES, copying.message_count)
    sizes = [row["size"] for row in tx.rows(_SIZES(key=copying.source_key, start=start, end=most))]
    end = min(most, start + max(1, sum(total <= _BATCH_BYTES for total in accumulate(sizes))))
    tx.write(_COPY(key=copying.source_key, to=copy.key, start=start, end=end))
    with_files = tx.rows(_WITH_FILES(key=copy.key, start=start, end=end))
    files.link(tx, copy.key, (file_id for each in with_files for file_id in each.message.file_ids))
    if whole := end == copying.message_count:
        omissions.copy(tx, copying.source_key, copy.key, end)

    # The source is not locked. If it is there after the copying, nothing was deleted during it.
    lookup = lookup_of(asked.tenant, asked.conversation_id)
    source, namesake = tx.read(_BY_KEY(key=copying.source_key), FIND_KEY(lookup=lookup))
    if not source:
        raise not_found("conversation", asked.source_id)
    if namesake:
        message = "A conversation has this `conversation_id` already. Give another, or leave it out."
        raise Refused(409, "conversation_exists", message)
    copy.update(message_count=end, lookup=lookup if whole else copy.lookup)
    return whole


def _messages_to_copy(tx: Transaction, source: Conversation, asked: Fork) -> int:
    if asked.before_position is not None:
        return asked.before_position
    if job_id := asked.before_job or asked.after_job:
        found = tx.rows(_JOB(id=job_id))
        if not found or found[0].conversation_key != source.key:
            raise not_found("job in this conversation", job_id)
        follow_ups = reports.straight_after(tx, source.key, found[0].turn) if asked.after_job else []
        last = [found[0], *(job for job in follow_ups if job.message_count)][-1]
        # A job whose turn never came has no messages, and stands just before the next one that has.
        for job in tx.rows(_FIRST_TO_BEGIN(key=source.key, turn=last.turn or source.turns + 1)):
            return _end_of(job) if asked.after_job and job.id == last.id else _start_of(tx, job)
    running = tx.rows(_RUNNING_JOB(key=source.key)) if source.open_jobs else []
    return _end_of(running[0]) if running else source.message_count


def _start_of(tx: Transaction, job: Job) -> int:
    before = tx.rows(_LAST_OF_ANOTHER_JOB(key=job.conversation_key, end=job.turn_start, job_id=job.id))
    return int(before[0]["position"]) + 1 if before else 0


def _end_of(job: Job) -> int:
    """Leave out a last message whose calls have no results yet, because no provider would accept it."""
    return job.message_count - job.unanswered
