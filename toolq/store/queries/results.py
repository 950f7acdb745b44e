"""A call's outcome, for a model that wants more of it than it was told."""

from sqlalchemy import select

from toolq.database.sql import Among, Arg, Sql
from toolq.store.engine.rows import Call
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, jobs

_RECENT_JOBS = 1000

_ended = select(*calls.c["result", "error", "options"]).where(calls.c.finished_at.is_not(None))
_its_conversation = select(jobs.c.conversation_key).where(jobs.c.id == calls.c.job_id).scalar_subquery()
_BY_ID = Sql(_ended.where(calls.c.id == Arg("id"), _its_conversation == Arg("key")), Call.snapshot)
_recent = select(jobs.c.id).where(jobs.c.conversation_key == Arg("key")).order_by(jobs.c.turn.desc())
_BY_MODELS_ID = Sql(
    _ended.where(
        Among(calls.c.job_id, _recent.limit(_RECENT_JOBS)),
        calls.c.model_call_id == Arg("id", calls.c.model_call_id.type),
    )
    .order_by(calls.c.created_at.desc())
    .limit(1),
    Call.snapshot,
)


def ended_call(store: Store, conversation_key: str, call_id: str) -> Call | None:
    """Find an ended call of this conversation, by toolq's id or by the id that the history has for it."""
    for query in (_BY_ID, _BY_MODELS_ID):
        if found := store.rows(query(key=conversation_key, id=call_id)):
            return found[0]
    return None
