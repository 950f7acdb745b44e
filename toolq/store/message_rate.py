"""How often a user may submit by browser tokens. Stored inputs count, so all orchestrators agree."""

import math

from sqlalchemy import Double, select, union

from toolq.core.errors import Refused
from toolq.database.sql import Among, Arg, Sql
from toolq.store.conversations.inputs import InputKind
from toolq.store.conversations.writers import JOBS_OF_USER, writer_of
from toolq.store.engine.locks import lock_on_number
from toolq.store.engine.rows.row import id_prefix
from toolq.store.engine.tables import inputs, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.jobs import submission
from toolq.store.jobs.creation import Submission
from toolq.store.queries.end_users import OPEN_OF_USER
from toolq.store.queries.reads import JOBS_OF_OWNER

_WINDOW_SECONDS = 60
# A job's id goes by its maker's clock, and a message may steer a job that is older than the window.
_RECENT_SECONDS = 3600

_LOCK_USER = lock_on_number()
_own = select(jobs.c.id).where(*JOBS_OF_OWNER)
_either = union(_own.where(*JOBS_OF_USER, jobs.c.id > Arg("first")), _own.where(*OPEN_OF_USER)).subquery()
_OLDEST_OF_LAST = Sql(
    select(inputs.c.created_at)
    .where(
        Among(inputs.c.job_id, select(_either.c.id)),
        inputs.c.created_at > Arg("since", Double()),
        inputs.c.kind != InputKind.FOLLOW_UP.value,
    )
    .order_by(inputs.c.created_at.desc())
    .offset(Arg("others"))
    .limit(1)
)


def submit(tx: Transaction, asked: Submission, most: int) -> str | None:
    """Do as `submission.submit`, unless the user's private conversations got `most` inputs this minute."""
    owner = writer_of(asked.tenant, asked.user)
    tx.read(_LOCK_USER(number=int(owner[:15], 16)))
    window = {"since": tx.now - _WINDOW_SECONDS, "first": id_prefix("job", tx.now - _RECENT_SECONDS)}
    full = tx.first(
        _OLDEST_OF_LAST(tenant=asked.tenant, user=asked.user, owner=owner, others=most - 1, **window)
    )
    job_id = submission.submit(tx, asked)  # It raises for a repeat, which gets its job even past the limit.
    if full:
        wait = max(1, math.ceil(full["created_at"] + _WINDOW_SECONDS - tx.now))
        message = f"The user has sent TOOLQ_MAX_USER_MESSAGES_PER_MINUTE ({most}) messages."
        raise Refused(429, "too_many_requests", message, {"retry-after": str(wait)})
    return job_id
