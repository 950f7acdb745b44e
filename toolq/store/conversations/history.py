"""A conversation's messages. They are only ever appended, by the job whose turn it is."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, delete, func, select

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.message import Message, Origin
from toolq.database.sql import Among, Arg, Query, Size, Sql, insert_into
from toolq.store.conversations import files
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import calls, conversations, messages, omissions, writers
from toolq.store.engine.transaction import Transaction

_FEW = 32
_SMALL_BYTES = 8 * 1024

SIZE = Size(messages.c.message) + func.coalesce(Size(messages.c.raw), 0)


@dataclass(frozen=True, slots=True)
class StoredMessage:
    position: int
    job_id: str
    message: Message


@dataclass(frozen=True, slots=True)
class Answer:
    """What the model is told of one call."""

    model_call_id: str
    name: str
    signature: str
    answer: str
    error: dict[str, str] | None
    details: dict[str, Any] | None

    @property
    def message(self) -> Message:
        details = self.details or {}
        sizes = None if details.get("detached") else details.get("files")  # a follow-up brings those
        return Message.result(self.model_call_id, self.name, self.answer).with_files(sizes)


def select_messages(*conditions: ColumnElement[bool]) -> Sql[StoredMessage]:
    def stored(position: int, job_id: str, origin: str, file_bytes: int | None, **row: Any) -> StoredMessage:
        message = Message(row["message"], Origin(origin), row["raw"], row["tool_name"], file_bytes or 0)
        return StoredMessage(position, job_id, message)

    columns = messages.c["position", "job_id", "message", "origin", "raw", "tool_name", "file_bytes"]
    return Sql(select(*columns).where(*conditions).order_by(messages.c.position), stored)


_PUT = insert_into(messages)
_since = (messages.c.conversation_key == Arg("key"), messages.c.position >= Arg("position"))
_SMALL_SINCE = select_messages(*_since, SIZE <= _SMALL_BYTES)
_ROLES_SINCE = Sql(select(messages.c.role).where(*_since), lambda role: str(role))
_ANSWERS = Sql(
    select(*calls.c["model_call_id", "name", "signature", "answer", "error", "details"])
    .where(calls.c.job_id == Arg("job_id"), calls.c.step == Arg("step"))
    .order_by(calls.c.position),
    Answer,
)

_DELETE_HISTORIES = [
    Sql(delete(column.table).where(Among(column, "keys")))
    for column in (
        messages.c.conversation_key,
        omissions.c.conversation_key,
        writers.c.conversation_key,
        conversations.c.key,
    )
]


def key_of_notices(conversation_key: str) -> str:
    return f"{conversation_key}/notices"


def put(tx: Transaction, key: str, stored: StoredMessage) -> None:
    message = stored.message
    tx.new_messages.setdefault(key, []).append(stored)
    tx.write(
        _PUT(
            conversation_key=key,
            position=stored.position,
            job_id=stored.job_id,
            message=message.body,
            raw=message.state,
            role=message.role,
            origin=message.origin.value,
            tool_name=message.tool_name,
            file_bytes=message.file_bytes or None,
        )
    )


def append(tx: Transaction, job: Job, message: Message) -> None:
    put(tx, job.conversation_key, StoredMessage(job.message_count, job.id, message))
    job.update(message_count=job.message_count + 1)


def last_role(tx: Transaction, job: Job) -> str | None:
    return tx.first(_ROLES_SINCE(key=job.conversation_key, position=job.message_count - 1))


def just_written(tx: Transaction, job: Job) -> list[StoredMessage]:
    return tx.new_messages.get(job.conversation_key, [])


def few_since(tx: Transaction, job: Job, position: int) -> list[Query[StoredMessage]]:
    """A claim reads the last messages on its way, if they are few, and leaves out the large ones."""
    is_few = len(just_written(tx, job)) < job.message_count - position <= _FEW
    return [_SMALL_SINCE(key=job.conversation_key, position=position)] if is_few else []


def answers_of(job: Job) -> Query[Answer]:
    return _ANSWERS(job_id=job.id, step=job.steps)


def append_answers(tx: Transaction, job: Job, answers: list[Answer]) -> None:
    """Add the last step's answers in the order of its calls, and note which of them repeat."""
    before, streaks = job.streaks or {}, {}
    for call in answers:
        digest = jsontext.digest(call.answer)
        previous, length = before.get(call.signature, (None, 0))
        if call.error and call.error["code"] == Code.REPEATED_CALL:
            streaks[call.signature] = [previous, length]
        else:
            streaks[call.signature] = [digest, length + 1 if digest == previous else 1]
    job.update(streaks=streaks, unanswered=False)
    for call in answers:
        append(tx, job, call.message)


def delete_histories(tx: Transaction, conversation_keys: list[str]) -> None:
    """The caller must hold the conversations' locks, and they must have no job left."""
    files.release(tx, conversation_keys)
    for statement in _DELETE_HISTORIES:
        tx.write(statement(keys=[*conversation_keys, *map(key_of_notices, conversation_keys)]))
    for key in conversation_keys:
        tx.announce("forget", key)
