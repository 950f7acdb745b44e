"""The result cache: a success answers equal arguments for the same tenant and user."""

from sqlalchemy import select

from toolq.core import jsontext
from toolq.core.outcome import Success
from toolq.database.sql import Arg, Sql, arguments_for
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import cache, calls
from toolq.store.engine.transaction import Transaction

_FIND = Sql(
    select(calls.c.result, calls.c.finished_at)
    .join_from(cache, calls, cache.c.call_id == calls.c.id)
    .where(cache.c.key == Arg("key"))
)
_PUT = Sql(
    lambda dialect: (
        dialect.insert(cache)
        .values(arguments_for(cache))
        .on_conflict_do_update(index_elements=["key"], set_=arguments_for(cache, "call_id", "expires_at"))
    )
)


def find(tx: Transaction, job: Job, call: Call, lifetime: float) -> Success | None:
    """Goes by today's lifetime, so that shortening a `cache_ttl` takes effect at once."""
    found = tx.rows(_FIND(key=_key(job, call)))
    return Success(found[0]["result"]) if found and tx.now < found[0]["finished_at"] + lifetime else None


def put(tx: Transaction, job: Job, call: Call, lifetime: float) -> None:
    key = _key(job, call)
    tx.write_last(key, _PUT(key=key, call_id=call.id, expires_at=tx.now + lifetime))


def _key(job: Job, call: Call) -> str:
    return jsontext.fingerprint(job.tenant, job.user, call.signature)
