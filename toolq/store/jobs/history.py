"""A conversation's messages. They are only ever appended, by the job whose turn it is."""

from typing import Any

from sqlalchemy import delete, select

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.database.sql import Among, Arg, Query, Record, Sql, insert_into
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import calls, conversations, messages, omissions, writers
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import pages

_FEW = 32
_SMALL_BYTES = 8 * 1024

_APPEND = insert_into(messages)
_since = (
    select(*messages.c["position", "job_id", "message", "raw"])
    .where(messages.c.conversation_key == Arg("key"), messages.c.position >= Arg("position"))
    .order_by(messages.c.position)
)
_SINCE = Sql(_since)
_SMALL_SINCE = Sql(_since.where(pages.SIZE <= _SMALL_BYTES))
_ANSWERS = Sql(
    select(calls.c.model_call_id, calls.c.signature, calls.c.answer, calls.c.error)
    .where(calls.c.job_id == Arg("job_id"), calls.c.step == Arg("step"))
    .order_by(calls.c.position)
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


def append(tx: Transaction, job: Job, message: dict[str, Any], raw: dict[str, Any] | None = None) -> Record:
    message = {"role": message["role"]} | message  # `INSTRUCTS` looks for the role at the start
    entry = {"position": job.message_count, "job_id": job.id, "message": message, "raw": raw}
    tx.write(_APPEND(conversation_key=job.conversation_key, **entry))
    job.update(message_count=job.message_count + 1)
    return entry


def messages_since(job: Job, position: int) -> Query:
    return _SINCE(key=job.conversation_key, position=position)


def few_since(job: Job, position: int) -> list[Query]:
    """What a claim may read on its way: the small ones among the last messages, if those are few."""
    is_few = 0 < job.message_count - position <= _FEW
    return [_SMALL_SINCE(key=job.conversation_key, position=position)] if is_few else []


def answers_of(job: Job) -> Query:
    return _ANSWERS(job_id=job.id, step=job.steps)


def append_answers(tx: Transaction, job: Job, answers: list[Record]) -> list[Record]:
    """Add the last step's answers in the order of its calls, and note which of them repeat."""
    before, streaks = job.streaks or {}, {}
    for call in answers:
        signature, digest = call["signature"], jsontext.digest(call["answer"])
        previous, length = before.get(signature, (None, 0))
        if call["error"] and call["error"]["code"] == Code.REPEATED_CALL:
            streaks[signature] = [previous, length]
        else:
            streaks[signature] = [digest, length + 1 if digest == previous else 1]
    job.update(streaks=streaks, unanswered=False)
    return [
        append(tx, job, {"role": "tool", "tool_call_id": call["model_call_id"], "content": call["answer"]})
        for call in answers
    ]


def delete_histories(tx: Transaction, conversation_keys: list[str]) -> None:
    """Needs the locks of the conversations, which must have no job left."""
    for statement in _DELETE_HISTORIES:
        tx.write(statement(keys=conversation_keys))
    for key in conversation_keys:
        tx.announce("forget", key)
