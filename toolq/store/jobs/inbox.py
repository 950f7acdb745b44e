"""Messages that steer a running job. Each function needs the job's lock.

They wait here, since the history may be short of its calls' results, or of a reply that is on its way.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Integer, insert, null, select, update

from toolq.database.sql import Arg, Sql, insert_into
from toolq.store.engine.rows import Job
from toolq.store.engine.tables import inbox, messages
from toolq.store.engine.transaction import Transaction

_PUT = insert_into(inbox)
_unread = (inbox.c.job_id == Arg("job_id"), inbox.c.message.is_not(None))
_COPY_TO_HISTORY = Sql(
    insert(messages).from_select(
        ["conversation_key", "position", "job_id", "message"],
        select(
            Arg("key").label("key"),
            inbox.c.position + Arg("start").cast(Integer),
            inbox.c.job_id,
            inbox.c.message,
        ).where(*_unread),
    )
)
_MARK_READ = Sql(update(inbox).where(*_unread).values(message=null()))


def put(
    tx: Transaction,
    job: Job,
    given: Sequence[dict[str, Any]],
    preview: str,
    idempotency_key: str | None,
    request_hash: str | None,
) -> None:
    tx.emit(job, "input.steered", preview=preview)
    for number, message in enumerate(given):
        tx.write(
            _PUT(
                job_id=job.id,
                event=job.event_count,
                position=job.unread + number,
                message={"role": message["role"]} | message,  # as `history.append` stores it
                idempotency_key=None if number else idempotency_key,
                request_hash=request_hash,
            )
        )
    job.update(unread=job.unread + len(given))


def drain(tx: Transaction, job: Job) -> None:
    """Move the unread messages to the history, in which every call must have its result by now."""
    if not job.unread:
        return
    start = job.message_count
    tx.write(_COPY_TO_HISTORY(job_id=job.id, key=job.conversation_key, start=start))
    tx.write(_MARK_READ(job_id=job.id))
    # A call that is made again for a new message is no repeat.
    job.update(message_count=start + job.unread, unread=0, streaks=None)
    tx.emit(job, "input.joined", input_position=start, end_position=job.message_count)
