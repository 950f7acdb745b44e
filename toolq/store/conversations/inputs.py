"""Everything enters a conversation as an input of a job. Adding one needs the locks of both.

An input waits while the job's turn has not come, or while the history lacks a reply or its calls' results.
Its messages are then filed under the job's id in place of the conversation's key. So `drain` only renames
them, and a claim never reads or copies their content.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from sqlalchemy import Integer, false, func, select, update

from toolq.core import jsontext
from toolq.core.message import Message, preview_of
from toolq.database.sql import Arg, Sql, insert_into
from toolq.store.conversations import files, history
from toolq.store.engine.locks import conversation_of
from toolq.store.engine.rows import Conversation, Job
from toolq.store.engine.tables import inputs, messages
from toolq.store.engine.transaction import Transaction


class InputKind(StrEnum):
    JOB = "job"
    STEER = "steer"
    FOLLOW_UP = "follow_up"


@dataclass(frozen=True, slots=True)
class Input:
    kind: InputKind
    messages: Sequence[Message]
    idempotency_key: str | None = None
    """A hash of the tenant and the client's key."""
    request_hash: str | None = None

    @property
    def size(self) -> int:
        """With its files, once it is stored."""
        return sum(len(jsontext.dumps(message.body)) + message.file_bytes for message in self.messages)

    @property
    def prompt(self) -> range:
        """The indexes of its last run of user messages. Any messages before those are history."""
        end = len(self.messages)
        while end and self.messages[end - 1].role != "user":
            end -= 1
        start = end
        while start and self.messages[start - 1].role == "user":
            start -= 1
        return range(start, end)


_ADD = insert_into(inputs)
_start = Arg("start").cast(Integer)
_waiting = (inputs.c.job_id == Arg("job_id"), inputs.c.joined == false())
_MOVE_MESSAGES = Sql(
    update(messages)
    .where(messages.c.conversation_key == Arg("held_under"))
    .values(conversation_key=Arg("key"), position=messages.c.position + _start)
)
_MARK_JOINED = Sql(update(inputs).where(*_waiting).values(joined=True, position=inputs.c.position + _start))
_RENUMBER = Sql(update(inputs).where(inputs.c.job_id == Arg("job_id")).values(number=Arg("number")))
_UNREAD_BYTES = Sql(
    select(func.coalesce(func.sum(inputs.c.size), 0).label("size")).where(*_waiting), lambda size: int(size)
)


def add(tx: Transaction, job: Job, given: Input, *, waits: bool) -> None:
    given = replace(given, messages=files.take_in(tx, job, given.messages))
    conversation, prompt, count = conversation_of(tx, job), given.prompt, len(given.messages)
    conversation.update(input_count=conversation.input_count + 1)
    key, start = (job.id, job.unread) if waits else (conversation.key, job.message_count)
    for position, message in enumerate(given.messages, start):
        history.put(tx, key, history.StoredMessage(position, job.id, message))
    tx.write(
        _ADD(
            job_id=job.id,
            number=conversation.input_count,
            conversation_key=conversation.key,
            kind=given.kind.value,
            size=given.size,
            joined=not waits,
            position=start,
            message_count=count,
            prompt_start=prompt.start,
            prompt_end=prompt.stop,
            idempotency_key=given.idempotency_key,
            request_hash=given.request_hash,
            created_at=tx.now,
        )
    )
    if waits:
        job.update(unread=start + count)
    else:
        job.update(message_count=start + count)


def move_to_end(tx: Transaction, job: Job) -> None:
    """List the input of a job that has just become due after those that came while it waited."""
    conversation = conversation_of(tx, job)
    conversation.update(input_count=conversation.input_count + 1)
    tx.write(_RENUMBER(job_id=job.id, number=conversation.input_count))


def steer(tx: Transaction, job: Job, given: Input) -> None:
    """Add an input that the job's model reads at its next step."""
    tx.emit(job, "input.steered", preview=preview_of(given.messages))
    add(tx, job, given, waits=True)


def leave_notice(tx: Transaction, job: Job, text: str) -> None:
    """Tell the model something when the conversation's next turn begins, without starting a job for it."""
    conversation = conversation_of(tx, job)
    notice = history.StoredMessage(conversation.notices, job.id, Message.prompt(text))
    history.put(tx, history.key_of_notices(conversation.key), notice)
    conversation.update(notices=conversation.notices + 1)


def take_notices(tx: Transaction, conversation: Conversation) -> None:
    """Move the notices to the history. No job may have its turn."""
    if conversation.notices:
        key, start = conversation.key, conversation.message_count
        tx.write(_MOVE_MESSAGES(held_under=history.key_of_notices(key), key=key, start=start))
        conversation.update(message_count=start + conversation.notices, notices=0)


def unread_bytes(tx: Transaction, job: Job) -> int:
    return tx.rows(_UNREAD_BYTES(job_id=job.id))[0] if job.unread else 0


def drain(tx: Transaction, job: Job, *, steering: bool = True) -> None:
    """Move the waiting inputs to the history, in which every call must have its result by now.

    It needs only the job's lock. A job whose turn has not come keeps its input.
    """
    if not job.unread or job.blocked_by or not job.turn:
        return
    start = job.message_count
    tx.write(_MOVE_MESSAGES(held_under=job.id, key=job.conversation_key, start=start))
    tx.write(_MARK_JOINED(job_id=job.id, start=start))
    # A call that the model makes again for a new message is no repeat.
    job.update(message_count=start + job.unread, unread=0, streaks=None)
    if steering:
        tx.emit(job, "input.joined", input_position=start, end_position=job.message_count)
