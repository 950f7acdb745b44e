"""Submissions that applications have committed. The commit that stores one's job also removes its row.

No cursor is kept, so a row is found whenever its transaction commits, however late that is.
"""

from dataclasses import dataclass, replace

from sqlalchemy import Double, case, delete, null, select, update

from toolq.core.errors import Refused
from toolq.core.outcome import Failure
from toolq.database.sql import Arg, Now, Size, Sql, arguments_for, upsert
from toolq.store.conversations import writers
from toolq.store.engine.due import DueRows
from toolq.store.engine.tables import jobs, keys, submissions
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import creation, submission, turns
from toolq.store.jobs.creation import Submission


@dataclass(frozen=True, slots=True)
class Committed:
    id: str
    """The id of its job, which the application has been given already."""
    key_digest: str
    conversation_id: str
    idempotency_key: str | None
    traceparent: str | None
    body: str | None
    """The job's body as JSON, or None if it is too large to be read."""
    has_job: bool
    """Whether a job has this id, as when the same submission is sent twice."""


class Taken(Exception):
    """Another orchestrator has admitted the submission."""


_columns = submissions.c
_pending = _columns.due_at.is_not(None)
_given = _columns.id == Arg("id")

DUE = DueRows(submissions, "key_digest", "due_at", _pending)
READ = Sql(
    select(
        *_columns["id", "key_digest", "conversation_id", "idempotency_key", "traceparent"],
        case((Size(_columns.body) <= Arg("most_bytes"), _columns.body)).label("body"),
        select(jobs.c.id).where(jobs.c.id == _columns.id).scalar_subquery().is_not(None).label("has_job"),
    ).where(_given, _pending),
    Committed,
)
_asked = submissions.alias("asked")
_its_conversation = select(_asked.c.conversation_id).where(_asked.c.id == Arg("id")).scalar_subquery()
_ids = select(_columns.id).where(_pending).order_by(_columns.id)
WITH_THOSE_BEFORE = Sql(
    _ids.where(
        _its_conversation.is_not(None),
        _columns.conversation_id == _its_conversation,
        _columns.id <= Arg("id"),
    ),
    lambda id: str(id),
)
"""A submission, after the earlier ones for its conversation."""
OF_USER = Sql(_ids.where(_columns.user == Arg("user", _columns.user.type)), lambda id: str(id))
SAME_AS = Sql(select(_columns.same_as).where(_given), lambda same_as: same_as)
TENANT_OF_KEY = Sql(select(keys.c.tenant).where(keys.c.digest == Arg("digest")), lambda tenant: str(tenant))

_CONTENT = ("key_digest", "conversation_id", "user", "idempotency_key", "traceparent", "body")
_later = Now() + Arg("seconds", Double())
_ADD = upsert(
    submissions, on_conflict={}, values={**arguments_for(submissions, "id", *_CONTENT), "due_at": _later}
)
_LOCK = Sql(select(_columns.id).where(_given, _pending).with_for_update())
_DELETE = Sql(delete(submissions).where(_given))
_POSTPONE = Sql(update(submissions).where(_given, _pending).values(due_at=_later))
_POINT = Sql(
    update(submissions)
    .where(_given, _pending)
    .values(same_as=Arg("same_as"), due_at=null(), **dict.fromkeys(_CONTENT, null()))
)


def add(tx: Transaction, given: Committed, user: str | None, seconds: float) -> None:
    """For a submission that came over HTTP. Only after `seconds` does any other process take it."""
    content = {name: getattr(given, name) for name in _CONTENT if name != "user"}
    tx.write(_ADD(id=given.id, user=user, seconds=seconds, **content))


def submit(tx: Transaction, asked: Submission) -> str | None:
    """Store the submission's job, as `submission.submit` does. Raises `Taken`."""
    _lock(tx, asked.job_id)
    if (job_id := submission.submit(tx, asked)) == asked.job_id:
        drop(tx, job_id)
    elif job_id:
        point_to(tx, asked.job_id, job_id)
    return job_id


def point_to(tx: Transaction, submission_id: str, job_id: str) -> None:
    """Let its id stand for the job that it steered, or the one that its idempotency key already had."""
    tx.write(_POINT(id=submission_id, same_as=job_id))


def fail(tx: Transaction, asked: Submission, refused: Refused) -> None:
    """Store a job that has failed without a turn, so that its id tells of the refusal. Raises `Taken`."""
    _lock(tx, asked.job_id)
    conversation = submission.open_conversation(tx, asked)
    try:
        writers.admit(tx, conversation, asked.tenant, asked.user, asked.private)
    except Refused:  # it must leave no trace in another user's conversation
        conversation = submission.open_conversation(tx, replace(asked, conversation_id=asked.job_id))
        writers.admit(tx, conversation, asked.tenant, asked.user)
    job = creation.add_job_without_turn(tx, conversation, asked)
    turns.end(tx, job, Failure(refused.code, refused.message))
    drop(tx, job.id)


def postpone(tx: Transaction, submission_id: str, seconds: float) -> None:
    tx.write(_POSTPONE(id=submission_id, seconds=seconds))


def drop(tx: Transaction, submission_id: str) -> None:
    tx.write(_DELETE(id=submission_id))


def _lock(tx: Transaction, submission_id: str) -> None:
    if not tx.rows(_LOCK(id=submission_id)):
        raise Taken
