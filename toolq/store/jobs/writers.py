"""Who has written in a conversation, and who may.

A conversation's writers are the users of its jobs, and those in `toolq_writers`, where pruning notes the
users of the jobs that it removes, and a fork those of its source. So submitting costs no extra write,
whichever version of toolq does it.
"""

from sqlalchemy import func, select

from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.database.sql import Arg, Record, Sql, arguments_for, unindexed
from toolq.store.engine.rows import Conversation
from toolq.store.engine.tables import jobs, writers
from toolq.store.engine.transaction import Transaction

_user = Arg("user", jobs.c.user.type)
# In the words of the index `toolq_jobs_by_user`.
JOBS_OF_USER = (
    unindexed(jobs.c.tenant) == Arg("tenant"),
    func.substr(jobs.c.user, 1, 200) == func.substr(_user, 1, 200),
    jobs.c.user == _user,
)
_USERS_OF_JOBS = Sql(select(jobs.c.user).distinct().where(jobs.c.conversation_key == Arg("key")))
_REMEMBERED = Sql(select(writers.c.writer).where(writers.c.conversation_key == Arg("key")))
_REMEMBER = Sql(
    lambda dialect: dialect.insert(writers).values(arguments_for(writers)).on_conflict_do_nothing()
)


def writer_of(tenant: str, user: str | None) -> str:
    """A hash, since an id may be any text. Jobs with no user count as one writer."""
    return jsontext.fingerprint(tenant, user)


def writers_in(tx: Transaction, tenant: str, conversation_key: str) -> set[str]:
    """Needs the conversation's lock."""
    of_jobs, remembered = tx.read(_USERS_OF_JOBS(key=conversation_key), _REMEMBERED(key=conversation_key))
    return {writer_of(tenant, job["user"]) for job in of_jobs} | {each["writer"] for each in remembered}


def remember(tx: Transaction, removed_jobs: list[Record]) -> None:
    for key, writer in {
        (job["conversation_key"], writer_of(job["tenant"], job["user"])) for job in removed_jobs
    }:
        tx.write(_REMEMBER(conversation_key=key, writer=writer))


def copy(tx: Transaction, tenant: str, from_key: str, to_key: str) -> None:
    """Needs the first conversation's lock."""
    for writer in writers_in(tx, tenant, from_key):
        tx.write(_REMEMBER(conversation_key=to_key, writer=writer))


def admit(tx: Transaction, conversation: Conversation, tenant: str, user: str | None, private: bool) -> None:
    """Refuse a job in another user's conversation. With `private`, the job's user becomes its owner."""
    if conversation.owner:
        if conversation.owner != writer_of(tenant, user):
            raise Refused(409, "wrong_user", "The conversation is private, and `user` is not its owner.")
    elif private:
        owner = writer_of(tenant, user)
        is_new = not conversation.turns and conversation.forked_at is None
        if not is_new and writers_in(tx, tenant, conversation.key) - {owner}:
            message = "The conversation has jobs that are not this user's, so it cannot be made private."
            raise Refused(409, "wrong_user", message)
        conversation.update(owner=owner)
