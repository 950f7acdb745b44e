"""The result cache: a success answers equal arguments of one tenant and user, until they change something.

A scope is a user, or a conversation that has none. A call that may have changed something leaves a mark,
which is a row whose key is its scope. An entry that was read before the mark answers nobody in that scope.
If it was also read for that scope, it answers nobody at all.
"""

from typing import Any

from sqlalchemy import Double, exists, func, select

from toolq.core import jsontext
from toolq.core.outcome import Success
from toolq.core.route import Route
from toolq.database.sql import Arg, Now, Sql, arguments_for, upsert
from toolq.store.conversations import files
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import cache, calls
from toolq.store.engine.transaction import Transaction

_SLOWEST_READ = 3600

_mark = cache.alias("mark")
_FIND = Sql(
    select(*calls.c["result", "finished_at", "details"])
    .join_from(cache, calls, cache.c.call_id == calls.c.id)
    .where(
        cache.c.key == Arg("key"),
        cache.c.expires_at > Now(),
        *(
            ~exists().where(_mark.c.key == scope, _mark.c.valid_at >= cache.c.valid_at)
            for scope in (cache.c.scope, Arg("scope"))
        ),
    ),
    Call.snapshot,
)
_PUT = upsert(cache, on_conflict=arguments_for(cache, "call_id", "scope", "valid_at", "expires_at"))


def _mark_scope(dialect: Any) -> Any:
    """A mark lasts as long as the last entry does, so with an empty cache nothing is written."""
    last = select(func.max(cache.c.expires_at).label("expires_at")).subquery()
    given = {
        "key": Arg("scope"),
        "call_id": Arg("call_id"),
        "scope": Arg("scope"),
        "valid_at": Arg("now", Double()),
    }
    row = select(*(value.label(name) for name, value in given.items()), last.c.expires_at)
    statement = dialect.insert(cache).from_select(
        [*given, "expires_at"], row.where(last.c.expires_at > Now())
    )
    return statement.on_conflict_do_update(
        index_elements=["key"],
        set_={name: statement.excluded[name] for name in ("valid_at", "expires_at")},
        where=statement.excluded.valid_at > cache.c.valid_at,
    )


_MARK = Sql(_mark_scope)


def find(tx: Transaction, job: Job, call: Call, lifetime: float) -> Success | None:
    """Return a cached result. It uses the current `cache_ttl`, so a shorter one takes effect at once."""
    found = tx.first(_FIND(key=_key(tx, job, call), scope=_scope(job)))
    if (
        found
        and tx.now < (found.finished_at or 0) + lifetime
        and files.still_exist(tx, job.tenant, found.files or ())
    ):
        return Success(found.result, files=found.files)
    # This entry names no call, so it answers nothing. It makes a change during the read leave its mark.
    _put(tx, job, call, "", tx.now, lifetime + _SLOWEST_READ)
    return None


def put(tx: Transaction, job: Job, call: Call, lifetime: float) -> None:
    _put(tx, job, call, call.id, call.attempts[-1]["started_at"], lifetime)


def note_change(tx: Transaction, job: Job, call: Call) -> None:
    """End the entries of the job's scope, if this call may have changed what they hold."""
    if call.route == Route.CLIENT or call.child_job_id or (call.attempts and not call.policy.read_only):
        scope = _scope(job)
        tx.write_last(scope, _MARK(scope=scope, call_id=call.id, now=tx.now))


def _put(tx: Transaction, job: Job, call: Call, call_id: str, valid_at: float, lifetime: float) -> None:
    key = _key(tx, job, call)
    entry = {"call_id": call_id, "scope": _scope(job), "valid_at": valid_at, "expires_at": tx.now + lifetime}
    tx.write_last(key, _PUT(key=key, **entry))


def _key(tx: Transaction, job: Job, call: Call) -> str:
    metadata = tx.large(job, "metadata") if call.policy.cache_by_metadata else None
    return jsontext.fingerprint(job.tenant, job.user, call.signature, metadata)


def _scope(job: Job) -> str:
    return job.conversation_key if job.user is None else jsontext.fingerprint(job.tenant, job.user)
