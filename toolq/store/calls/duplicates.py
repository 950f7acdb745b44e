"""Keeps duplicates in step with the call that holds their effect."""

from sqlalchemy import case, func, select, text, update

from toolq.core.statuses import STOPS_CLOCK, CallStatus, WaitsFor
from toolq.database.sql import Among, Arg, Sql
from toolq.store.calls import effects, gates
from toolq.store.calls.gates import check, hold
from toolq.store.engine.locks import lock_calls
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import FOLLOWS_HOLDER, calls
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH, Work

_holder = calls.alias("holder")
_wait_by_holder = select(
    case(
        (_holder.c.waits_for == WaitsFor.APPROVAL, WaitsFor.HOLDERS_APPROVAL.value),
        (_holder.c.waits_for.in_(STOPS_CLOCK), WaitsFor.PAUSED_HOLDER.value),
        (_holder.c.finished_at.is_(None), WaitsFor.HOLDER.value),
        (_holder.c.waits_for == WaitsFor.SETTLEMENT, WaitsFor.HOLDERS_SETTLEMENT.value),
    )
).where(_holder.c.id == calls.c.duplicate_of)
# A duplicate is outdated if its wait is no longer the one that its holder's state calls for.
_outdated = (text(FOLLOWS_HOLDER), func.coalesce(_wait_by_holder.scalar_subquery(), "") != calls.c.waits_for)
_of_holder = calls.c.duplicate_of == Arg("holder")

HOLDERS_AHEAD = Sql(select(calls.c.duplicate_of.label("id")).distinct().where(*_outdated).limit(BATCH))
_OUTDATED = Sql(select(calls.c.id).where(*_outdated, _of_holder).order_by(calls.c.id).limit(BATCH))
# A locked duplicate is skipped here, and a later round finds it still behind the old holder.
_unlocked = (
    select(calls.c.id).where(text(FOLLOWS_HOLDER), _of_holder, calls.c.finished_at.is_(None)).correlate(None)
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
    # A holder that was cancelled before it acted has no outcome to share, so a duplicate does the work.
    abandoned = holder is None or (holder.status == CallStatus.CANCELLED and not holder.resolvable)
    for job, call in sorted(found, key=lambda pair: pair[1].id):
        is_unsettled = call.waits_for == WaitsFor.HOLDERS_SETTLEMENT
        if holder is None or abandoned:
            if not call.status.final:
                _take_over(tx, job, call, holder_id)
                break
            if is_unsettled:
                call.update(waits_for=None)
        elif not call.status.final or (is_unsettled and not holder.resolvable):
            hold.follow(tx, job, call, holder)
    if abandoned or len(ids) == BATCH:
        tx.then(Work.UPDATE_DUPLICATES, holder_id)


def _take_over(tx: Transaction, job: Job, call: Call, holder_id: str) -> None:
    call.update(duplicate_of=None)
    gates.dispatch(tx, job, call)
    if effects.is_holder(call) and not check.is_needed(call):
        # The others asked for the same, so one statement moves them all behind it.
        tx.read(_HAND_OVER(holder=holder_id, heir=call.id))
        tx.then(Work.UPDATE_DUPLICATES, call.id)
