"""A call's outcome, for a model that wants more of it than it was told."""

from sqlalchemy import Text, cast, exists, func, or_, select

from toolq.core import jsontext
from toolq.core.message import Message
from toolq.database.sql import Among, Arg, Sql
from toolq.store.conversations.history import select_messages
from toolq.store.engine.rows import Call
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, jobs, messages

_RECENT_JOBS = 1000

_ended = select(*calls.c["result", "error", "options"]).where(calls.c.finished_at.is_not(None))
_in_history = messages.c.conversation_key == Arg("key")
_its_conversation = select(jobs.c.conversation_key).where(jobs.c.id == calls.c.job_id).scalar_subquery()
# A fork has no jobs from before it was made, but its messages still name them.
_is_inherited = exists().where(_in_history, messages.c.job_id == calls.c.job_id)
_BY_ID = Sql(
    _ended.where(calls.c.id == Arg("id"), or_(_its_conversation == Arg("key"), _is_inherited)), Call.snapshot
)
_has_models_id = calls.c.model_call_id == Arg("id", calls.c.model_call_id.type)
_newest = _ended.where(_has_models_id).order_by(calls.c.created_at.desc()).limit(1)
_recent = select(jobs.c.id).where(jobs.c.conversation_key == Arg("key")).order_by(jobs.c.turn.desc())
_BY_MODELS_ID = Sql(_newest.where(Among(calls.c.job_id, _recent.limit(_RECENT_JOBS))), Call.snapshot)
_OF_JOB = Sql(_newest.where(calls.c.job_id == Arg("job_id")), Call.snapshot)

# Of the ways to search text, only `replace` is exact and the same in both databases.
_body = cast(messages.c.message, Text)
_last_with_words = (
    select(messages.c.position)
    .where(_in_history, messages.c.role == "tool", func.replace(_body, Arg("words"), "") != _body)
    .order_by(messages.c.position.desc())
    .limit(1)
    .correlate(None)
)
_ANSWER = select_messages(_in_history, messages.c.position == _last_with_words.scalar_subquery())


def outcome_of(store: Store, conversation_key: str, call_id: str) -> Call | Message | None:
    """Find an ended call of this history, by toolq's id or by the id that the history has for it.

    If the call is gone, or was a client's own, the message that answered it is all that there is.
    """
    for query in (_BY_ID, _BY_MODELS_ID):
        if found := store.rows(query(key=conversation_key, id=call_id)):
            return found[0]
    words = f'"tool_call_id":{jsontext.dumps(call_id)}'
    for answer in store.rows(_ANSWER(key=conversation_key, words=words)):
        found = store.rows(_OF_JOB(job_id=answer.job_id, id=call_id))
        return found[0] if found else answer.message
    return None
