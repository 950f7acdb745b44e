"""Calls that outlast their job's `detach_after`. `toolq/store/jobs/reports.py` delivers their outcomes."""

from sqlalchemy import func, select, text

from toolq.core.codes import Code
from toolq.core.errors import Refused, not_found
from toolq.core.outcome import Failure
from toolq.database.sql import Arg, Now, Sql
from toolq.store.calls import lifecycle
from toolq.store.calls.routes import ROUTES
from toolq.store.engine.locks import lock_call, lock_calls
from toolq.store.engine.tables import FOLLOWS_HOLDER, calls, jobs
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH

DUE = Sql(select(calls.c.id).where(calls.c.detach_at <= Now()).order_by(calls.c.detach_at).limit(BATCH))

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
_its_conversation = select(jobs.c.conversation_key).where(jobs.c.id == calls.c.job_id).scalar_subquery()
_WAITING_DUPLICATES = Sql(
    select(calls.c.id).where(
        text(FOLLOWS_HOLDER), calls.c.duplicate_of == Arg("id"), _its_conversation == _conversation
    )
)
_CANCELLED = Failure(Code.CANCELLED, "The call was cancelled.")


def detach_when_due(tx: Transaction, call_id: str) -> None:
    if found := lock_call(tx, call_id):
        job, call = found
        if call.detach_at is not None and call.detach_at <= tx.now:
            lifecycle.detach(tx, job, call)
            lifecycle.settle(tx, job)


def cancel(tx: Transaction, tenant: str, call_id: str) -> None:
    """Cancel a detached call and its duplicates in its conversation, and start no job for them."""
    others = tx.read(SAME_REQUEST(id=call_id), _WAITING_DUPLICATES(id=call_id))
    locked = lock_calls(tx, {call_id, *(row["id"] for rows in others for row in rows)})
    asked = next((call for _, call in locked if call.id == call_id and call.tenant == tenant), None)
    if asked is None:
        raise not_found("tool call", call_id)
    if not asked.detached:
        message = f"Only a detached call can be cancelled alone. Cancel its job, {asked.job_id}."
        raise Refused(409, "not_detached", message)
    if asked.status.final:
        return
    for job, call in locked:
        # The holder of a duplicate's effect is another request, which goes on.
        if call is asked or call.duplicate_of == asked.id:
            call.update(unreported_in=None)
            if not call.status.final:
                ROUTES[call.route].cancel(tx, job, call, _CANCELLED)
            lifecycle.settle(tx, job)
