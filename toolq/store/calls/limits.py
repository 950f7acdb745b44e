"""`max_concurrency` and `rate_limit`, over all workers.

A limited call waits in SQL, where it holds up no other tool, and `release` publishes it when there is
room. That is only a forecast: `take_room` decides, under the tool's lock, as an attempt starts.
"""

import math

from sqlalchemy import Double, delete, func, select, update

from toolq.broker.messages import Delivery, queues_of
from toolq.core.definition import Policy
from toolq.core.statuses import WaitsFor
from toolq.database.sql import (
    Among,
    Arg,
    Now,
    Sql,
    arguments_for,
    insert_into,
    unindexed,
    update_by_id,
    upsert,
)
from toolq.store.engine.rows import Call, new_id
from toolq.store.engine.tables import calls, limits, starts
from toolq.store.engine.transaction import Transaction

_LOCK = upsert(
    limits,
    on_conflict={"name": Arg("name")},
    values=arguments_for(limits, "name"),
    returning=[limits.c.last_tenant],
)
_of_tool = calls.c.name == Arg("name")
_FORGET_STARTS = Sql(delete(starts).where(starts.c.name == Arg("name"), starts.c.expires_at <= Now()))
_USE = Sql(
    select(
        select(func.count())
        .where(
            calls.c.worker.is_not(None),
            func.coalesce(calls.c.waits_for, "").not_in([WaitsFor.VERDICT.value, WaitsFor.VERIFYING.value]),
            unindexed(calls.c.name) == Arg("name"),
        )
        .scalar_subquery()
        .label("running"),
        select(func.count())
        .where(calls.c.waits_for == WaitsFor.WORKER, _of_tool)
        .scalar_subquery()
        .label("published"),
        select(func.count()).where(starts.c.name == Arg("name")).scalar_subquery().label("started"),
        select(func.min(starts.c.expires_at))
        .where(starts.c.name == Arg("name"))
        .scalar_subquery()
        .label("opens"),
        Now().label("now"),
    )
)
_ADD_START = insert_into(starts)
# These follow the order of the index of waiting calls, so they cost the same however many calls wait.
_tenant = unindexed(calls.c.tenant)
_waiting = (
    select(calls.c.id).where(calls.c.waits_for == WaitsFor.LIMIT, _of_tool).order_by(_tenant, calls.c.id)
)
_NEXT_OPTIONS = Sql(_waiting.add_columns(calls.c.options).limit(1))
_WAITING = Sql(
    _waiting.add_columns(calls.c.tenant)
    .where(_tenant > Arg("after"))
    .limit(Arg("count"))
    .with_for_update(skip_locked=True)
)
WITH_WAITING_CALLS = Sql(
    select(calls.c.name.label("id")).distinct().where(calls.c.waits_for == WaitsFor.LIMIT)
)
_PASS_TURN = update_by_id(limits, "last_tenant")
_PUBLISH = Sql(
    update(calls)
    .where(Among(calls.c.id, "ids"))
    .values(waits_for=WaitsFor.WORKER, queue=Arg("queue"), published_at=Arg("now", Double()))
)
_BATCH = 1000


def take_room(tx: Transaction, call: Call) -> bool:
    """Count one more attempt of the call's tool, or return False if its limits have no room for one."""
    name, policy = call.name, call.policy
    if name not in tx.limits_in_use:
        *_, [tx.limits_in_use[name]] = tx.read(_LOCK(name=name), _FORGET_STARTS(name=name), _USE(name=name))
    use = tx.limits_in_use[name]
    if _room(policy, use["running"], use["started"]) < 1:
        return False
    use["running"] += 1
    if policy.rate:
        use["started"] += 1
        tx.write(_ADD_START(id=new_id("start"), name=name, expires_at=use["now"] + policy.rate[1]))
    return True


def release(tx: Transaction, name: str, offered: Policy | None = None) -> None:
    """Publish as many of the tool's waiting calls as it has room for. Tenants take turns, each oldest first.

    `offered` is the tool's policy today, which a deploy may have changed. Without it, the next call's counts.
    """
    [limit], _, [use], waiting = tx.read(
        _LOCK(name=name), _FORGET_STARTS(name=name), _USE(name=name), _NEXT_OPTIONS(name=name)
    )
    if not waiting:
        return
    policy = offered or Policy.from_stored(waiting[0]["options"])
    room = int(min(_room(policy, use["running"], use["started"]) - use["published"], _BATCH))
    if room >= 1:
        found = tx.read(
            *(_WAITING(name=name, after=after, count=room) for after in (limit["last_tenant"] or "", ""))
        )
        tenants = {call["id"]: call["tenant"] for calls_in_turn in found for call in calls_in_turn}
        if ids := list(tenants)[:room]:
            queue = queues_of(name)[0]
            tx.write(_PUBLISH(ids=ids, queue=queue, now=tx.now))
            tx.write(_PASS_TURN(name=name, last_tenant=tenants[ids[-1]]))
            tx.deliveries += [Delivery(queue, name, call_id, tx.now, tenants[call_id]) for call_id in ids]
    if policy.rate:
        tx.announce("due", use["opens"] - use["now"] if use["opens"] else policy.rate[1])


def _room(policy: Policy, running: int, started: int) -> float:
    slots = math.inf if policy.max_concurrency is None else policy.max_concurrency - running
    return min(slots, policy.rate[0] - started if policy.rate else math.inf)
