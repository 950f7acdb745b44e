"""Keeps duplicates in step with the call that holds their effect."""

from sqlalchemy import case, func, select, text, true, update

from toolq.core.statuses import AWAITING, CallStatus, WaitsFor
from toolq.database.sql import Among, Arg, Sql
from toolq.store.calls import effects, lifecycle
from toolq.store.calls.routes import worker
from toolq.store.engine.locks import lock_calls
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import FOLLOWS_HOLDER, calls
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH, Work

_holder = calls.alias("holder")
_holder_state = select(
    case(
        (_holder.c.status.in_(AWAITING), "awaiting"),
        (_holder.c.finished_at.is_(None), "open"),
        (_holder.c.resolvable == true(), "unsettled"),
    )
).where(_holder.c.id == calls.c.duplicate_of)
_last_seen = case(
    (calls.c.provisional == true(), "unsettled"), (calls.c.paused == true(), "awaiting"), else_="open"
)
_outdated = (text(FOLLOWS_HOLDER), func.coalesce(_holder_state.scalar_subquery(), "ended") != _last_seen)
_of_holder = calls.c.duplicate_of == Arg("holder")

HOLDERS_AHEAD = Sql(select(calls.c.duplicate_of.label("id")).distinct().where(*_outdated).limit(BATCH))
_OUTDATED = Sql(select(calls.c.id).where(*_outdated, _of_holder).order_by(calls.c.id).limit(BATCH))
# One that is locked is passed over, and follows in its own time.
_unlocked = (
    select(calls.c.id).where(text(FOLLOWS_HOLDER), _of_holder, calls.c.provisional != true()).correlate(None)
)
_HAND_OVER = Sql(
    update(calls)
    .where(Among(calls.c.id, _unlocked.with_for_update(skip_locked=True)))
    .values(duplicate_of=Arg("heir"))
)


def update_duplicates(tx: Transaction, holder_id: str) -> None:
    if not (ids := [each["id"] for each in tx.rows(_OUTDATED(holder=holder_id))]):
        return
    found = [pair for pair in lock_calls(tx, ids) if pair[1].duplicate_of == holder_id]
    holder = effects.read_holder(tx, holder_id)
    # That its job was stopped says nothing of the duplicates, one of which may now do the work.
    abandoned = holder is None or (holder["status"] == CallStatus.CANCELLED and not holder["resolvable"])
    for job, call in sorted(found, key=lambda pair: pair[1].id):
        if holder is None or abandoned:
            if call.waits_for == WaitsFor.DUPLICATE:
                _take_over(tx, job, call, holder_id)
                break
            call.update(provisional=False)
        elif call.waits_for == WaitsFor.DUPLICATE or (call.provisional and not holder["resolvable"]):
            worker.follow(tx, job, call, holder)
            lifecycle.settle(tx, job)
    if abandoned or len(ids) == BATCH:
        tx.then(Work.UPDATE_DUPLICATES, holder_id)


def _take_over(tx: Transaction, job: Job, call: Call, holder_id: str) -> None:
    call.update(duplicate_of=None)
    worker.dispatch(tx, job, call)
    lifecycle.settle(tx, job)
    if effects.is_holder(call) and not worker.needs_check(call):
        # The others asked for the same, so one statement moves them all behind it.
        tx.read(_HAND_OVER(holder=holder_id, heir=call.id))
        tx.then(Work.UPDATE_DUPLICATES, call.id)
