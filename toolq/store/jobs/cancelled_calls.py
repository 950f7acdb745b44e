"""Cancelling one call: a detached one, whose job has gone on without it, or one that has a due time."""

from sqlalchemy import func, select, text

from toolq.core.codes import Code
from toolq.core.errors import Refused, not_found
from toolq.core.outcome import Failure
from toolq.core.spec import JobKind
from toolq.database.sql import Arg, Sql
from toolq.store.calls.routes import ROUTES, worker
from toolq.store.conversations import inputs
from toolq.store.engine.locks import lock_calls, locked_conversations
from toolq.store.engine.rows import Call, Conversation
from toolq.store.engine.tables import FOLLOWS_HOLDER, calls, conversations, jobs
from toolq.store.engine.transaction import Transaction

_given = calls.alias("given")
_conversation = select(_given.c.unreported_in).where(_given.c.id == Arg("id")).scalar_subquery()
_first_asked = select(func.coalesce(_given.c.duplicate_of, _given.c.id)).where(_given.c.id == Arg("id"))
SAME_REQUEST = Sql(
    select(calls.c.id).where(
        calls.c.unreported_in == _conversation,
        func.coalesce(calls.c.duplicate_of, calls.c.id) == _first_asked.scalar_subquery(),
    )
)
"""The call and its duplicates in its conversation, while they are detached and have started no job."""
_its_job = select(_given.c.job_id).where(_given.c.id == Arg("id")).scalar_subquery()
_its_key = select(jobs.c.conversation_key).where(jobs.c.id == _its_job).scalar_subquery()
_its_conversation = select(jobs.c.conversation_key).where(jobs.c.id == calls.c.job_id).scalar_subquery()
_WAITING_DUPLICATES = Sql(
    select(calls.c.id).where(
        text(FOLLOWS_HOLDER), calls.c.duplicate_of == Arg("id"), _its_conversation == _its_key
    )
)
_LOCK_CONVERSATION = Sql(locked_conversations(conversations.c.key == _its_key))
_CANCELLED = Failure(Code.CANCELLED, "The call was cancelled.")


def cancel(tx: Transaction, tenant: str, call_id: str) -> None:
    """Cancel a detached call and its duplicates in its conversation. The next job's model is told."""
    found, *others = tx.read(
        *(sql(id=call_id) for sql in (_LOCK_CONVERSATION, SAME_REQUEST, _WAITING_DUPLICATES))
    )
    for record in found:
        tx.load(Conversation, record)
    locked = lock_calls(tx, {call_id, *(row["id"] for rows in others for row in rows)})
    asked = next((call for _, call in locked if call.id == call_id and call.tenant == tenant), None)
    if asked is None:
        raise not_found("tool call", call_id)
    is_timed = asked.policy.run_at or any(
        job.kind == JobKind.DIRECT and job.run_at for job, call in locked if call is asked
    )
    if not (asked.detached or is_timed):
        message = f"Only a detached or scheduled call can be cancelled alone. Cancel its job, {asked.job_id}."
        raise Refused(409, "not_detached", message)
    if asked.status.final or worker.leave_to_finish(asked):
        return  # so its outcome still starts a job
    for job, call in locked:
        # The holder of a duplicate's effect is another request, which goes on.
        if call is asked or call.duplicate_of == asked.id:
            call.update(unreported_in=None)
            if not call.status.final:
                ROUTES[call.route].cancel(tx, job, call, _CANCELLED)
            # Until its step's answers join the history, the cancel simply replaces "pending" among them.
            if call.detached and not (job.unanswered and job.steps == call.step):
                inputs.leave_notice(tx, job, _notice(call))


def _notice(call: Call) -> str:
    began = call.attempts or call.child_job_id
    when = "while it ran, and may have taken effect" if began else "before it ran"
    return (
        f"[A notice from the system, which the user has not seen.] The pending call {call.id} of "
        f"`{call.name}` was cancelled {when}. It is no longer pending, and no outcome will follow."
    )
