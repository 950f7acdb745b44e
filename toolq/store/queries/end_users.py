"""What a browser token can reach: one agent's top-level jobs, in the conversations that its user owns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlalchemy import Text, and_, func, or_, select

from toolq.core.message import Origin
from toolq.database.sql import Arg, Sql, unindexed
from toolq.store.conversations.lookup import lookup_of
from toolq.store.conversations.writers import writer_of
from toolq.store.engine.large import LargeValue
from toolq.store.engine.rows import Job
from toolq.store.engine.store import Store
from toolq.store.engine.tables import conversations, jobs, messages
from toolq.store.queries import reads

_MESSAGES_AT_ONCE = 200

REACHED = (
    unindexed(jobs.c.tenant) == Arg("tenant"),
    unindexed(jobs.c.agent) == Arg("agent"),
    *reads.JOBS_OF_OWNER,
)
CONVERSATION_KEY = (
    select(conversations.c.key).where(conversations.c.lookup == Arg("lookup")).scalar_subquery()
)
_user = Arg("user", jobs.c.user.type)
# These are the words of the index `toolq_jobs_open_by_user`, so the user's finished jobs cost nothing.
OPEN_OF_USER = (
    unindexed(func.substr(jobs.c.user, 1, 200, type_=Text)) == func.substr(_user, 1, 200),
    jobs.c.user.is_not(None),
    unindexed(jobs.c.user) == _user,
    jobs.c.finished_at.is_(None),
    jobs.c.turn > 0,
)
_JOB = Sql(select(jobs.c.id).where(jobs.c.id == Arg("id"), *REACHED))
_ANY_JOB_IN = Sql(select(jobs.c.id).where(jobs.c.conversation_key == CONVERSATION_KEY, *REACHED).limit(1))
# The owner's hash has the tenant in it. Naming the tenant too would let a plan read all of its jobs.
_COUNT_OPEN = Sql(
    select(func.count().label("count")).where(
        *OPEN_OF_USER, unindexed(jobs.c.agent) == Arg("agent"), *reads.JOBS_OF_OWNER
    )
)
_OPEN_IN = Sql(
    select(*jobs.c["agent", "submitted_with"])
    .where(*OPEN_OF_USER, unindexed(jobs.c.conversation_key) == CONVERSATION_KEY)
    .order_by(jobs.c.turn),
    Job.snapshot,
)
_MESSAGES = Sql(
    select(*reads.MESSAGE_COLUMNS)
    .select_from(messages.join(jobs, jobs.c.id == messages.c.job_id))
    .where(messages.c.conversation_key == CONVERSATION_KEY, messages.c.position > Arg("after"), *REACHED)
    .where(
        or_(
            messages.c.role == "assistant",
            and_(messages.c.role == "user", messages.c.origin == Origin.USER.value),
        )
    )
    .order_by(messages.c.position)
    .limit(_MESSAGES_AT_ONCE),
    reads.as_message,
)


@dataclass(frozen=True, slots=True)
class EndUser:
    tenant: str
    user: str
    agent: str

    @property
    def filters(self) -> dict[str, str]:
        """For `reads.list_jobs`."""
        return {"user": self.user, "agent": self.agent, "owner": writer_of(self.tenant, self.user)}


def reaches_job(store: Store, who: EndUser, job_id: str) -> bool:
    return job_id.isidentifier() and bool(store.rows(_JOB(id=job_id, tenant=who.tenant, **who.filters)))


def reaches_conversation(store: Store, who: EndUser, conversation_id: str) -> bool:
    lookup = lookup_of(who.tenant, conversation_id)
    return bool(store.rows(_ANY_JOB_IN(lookup=lookup, tenant=who.tenant, **who.filters)))


def count_open_jobs(store: Store, who: EndUser) -> int:
    return int(store.rows(_COUNT_OPEN(**who.filters))[0]["count"])


def open_jobs_in(store: Store, who: EndUser, conversation_id: str) -> list[Job]:
    """The open jobs of a conversation that the user reaches, with the running one first."""
    return store.rows(_OPEN_IN(lookup=lookup_of(who.tenant, conversation_id), user=who.user))


def dialogue(store: Store, who: EndUser, conversation_id: str, after: int) -> Iterator[reads.ListedMessage]:
    """Yield the whole messages that the user and the model wrote."""
    arguments = {"lookup": lookup_of(who.tenant, conversation_id), "tenant": who.tenant, **who.filters}
    while found := store.rows(_MESSAGES(after=after, **arguments)):
        for entry in found:
            if isinstance(entry.message, LargeValue):
                whole = store.rows(reads.MESSAGE(key=entry.conversation_key, position=entry.position))
                if not whole:
                    return
                entry.message = whole[0]["message"]
            yield replace(entry, message=reads.message_as_sent(store, entry))
        after = found[-1].position
