"""Who has written in a conversation, and who may.

A conversation's writers are the users of its jobs, and those in `toolq_writers`, where pruning notes the
users of the jobs that it removes, and a fork those of its source. So submitting costs no extra write.
"""

from sqlalchemy import func, or_, select

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.database.sql import Among, Arg, Sql, unindexed, upsert
from toolq.store.engine.rows import Conversation, Job
from toolq.store.engine.rows.conversation import Ownership
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, conversations, jobs, writers
from toolq.store.engine.transaction import Transaction

_user = Arg("user", jobs.c.user.type)
# In the words of the index `toolq_jobs_by_user`.
JOBS_OF_USER = (
    unindexed(jobs.c.tenant) == Arg("tenant"),
    func.substr(jobs.c.user, 1, 200) == func.substr(_user, 1, 200),
    jobs.c.user.is_not(None),
    # Given a plain equality, SQLite would put the value into the expression, and then miss that part.
    unindexed(jobs.c.user) == _user,
)
_USERS_OF_JOBS = Sql(select(jobs.c.user).distinct().where(jobs.c.conversation_key == Arg("key")))
_REMEMBERED = Sql(select(writers.c.writer).where(writers.c.conversation_key == Arg("key")))
_REMEMBER = upsert(writers, on_conflict={})
_owner = select(conversations.c.owner).where(conversations.c.key == jobs.c.conversation_key)
READABLE_BY_USER = or_(
    jobs.c.user.is_not_distinct_from(_user), _owner.correlate(jobs).scalar_subquery().is_(None)
)
_readable_job = select(jobs.c.id).where(jobs.c.id == calls.c.job_id, READABLE_BY_USER)
_READABLE_CALLS = Sql(
    select(calls.c.id).where(
        Among(calls.c.id, "ids"),
        unindexed(calls.c.tenant) == Arg("tenant"),
        _readable_job.scalar_subquery().is_not(None),
    )
)


def writer_of(tenant: str, user: str | None) -> str:
    """A hash, since an id may be any text. Jobs with no user count as one writer."""
    return jsontext.fingerprint(tenant, user)


def writers_in(tx: Transaction, tenant: str, conversation_key: str) -> set[str]:
    """Needs the conversation's lock."""
    of_jobs, remembered = tx.read(_USERS_OF_JOBS(key=conversation_key), _REMEMBERED(key=conversation_key))
    return {writer_of(tenant, job["user"]) for job in of_jobs} | {each["writer"] for each in remembered}


def remember(tx: Transaction, removed_jobs: list[Job]) -> None:
    for key, writer in {(job.conversation_key, writer_of(job.tenant, job.user)) for job in removed_jobs}:
        tx.write(_REMEMBER(conversation_key=key, writer=writer))


def copy(tx: Transaction, tenant: str, from_key: str, to_key: str) -> None:
    """Needs the first conversation's lock."""
    for writer in writers_in(tx, tenant, from_key):
        tx.write(_REMEMBER(conversation_key=to_key, writer=writer))


def admit(
    tx: Transaction, conversation: Conversation, tenant: str, user: str | None, private: bool | None = None
) -> None:
    """Refuse a writer in another user's conversation, and give an unclaimed one to its first user."""
    writer = writer_of(tenant, user)
    if conversation.owner not in (None, writer):
        message = "The conversation belongs to another `user`. Give its owner's, or start a new conversation."
        raise Refused(409, "wrong_user", message)
    if private and conversation.ownership != Ownership.PRIVATE:
        is_new = not (conversation.turns or conversation.input_count) and conversation.forked_at is None
        if not is_new and writers_in(tx, tenant, conversation.key) - {writer}:
            message = "The conversation has jobs that are not this user's, so it cannot be made private."
            raise Refused(409, "wrong_user", message)
        conversation.update(ownership=Ownership.PRIVATE, owner=writer)
    elif conversation.ownership == Ownership.UNCLAIMED:
        if private is False:
            conversation.update(ownership=Ownership.SHARED)
        elif user is not None:
            conversation.update(ownership=Ownership.OWNED, owner=writer)


def admit_to_job(tx: Transaction, conversation: Conversation, job: Job, user: str | None) -> None:
    """Apply the same rule to a request that adds results and messages to an existing job."""
    if user != job.user:
        admit(tx, conversation, job.tenant, user)
        tx.write(_REMEMBER(conversation_key=conversation.key, writer=writer_of(job.tenant, user)))


def may_read(store: Store, tenant: str, user: str | None, call_ids: list[str]) -> list[str]:
    """Return those of the ids that name the tenant's calls, and are in no other user's conversation."""
    ids = [each for each in call_ids if each.isascii() and each.isidentifier()]
    found = store.rows(_READABLE_CALLS(tenant=tenant, user=user, ids=ids)) if ids else []
    return [call["id"] for call in found]
