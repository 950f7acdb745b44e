"""`max_concurrency` and `rate_limit`, over all workers.

A limited call waits in SQL, where it holds up no other tool, and `release` publishes it when there is
room. That is only a forecast: `may_start` decides, under the tool's lock, as an attempt starts.
"""

import math

from sqlalchemy import Double, delete, func, select, update

from toolq.broker.messages import Delivery, queues_of
from toolq.core.definition import Policy
from toolq.database.sql import Among, Arg, Now, Sql, arguments_for, insert_into, unindexed
from toolq.store.engine.rows import Call, new_id
from toolq.store.engine.tables import calls, limits, starts
from toolq.store.engine.transaction import Transaction

_LOCK = Sql(
    lambda dialect: (
        dialect.insert(limits)
        .values(arguments_for(limits))
        .on_conflict_do_update(index_elements=["name"], set_={"name": Arg("name")})
    )
)
_of_tool = calls.c.name == Arg("name")
_FORGET_STARTS = Sql(delete(starts).where(starts.c.name == Arg("name"), starts.c.expires_at <= Now()))
_USE = Sql(
    select(
        select(func.count())
        .where(calls.c.worker.is_not(None), unindexed(calls.c.name) == Arg("name"))
        .scalar_subquery()
        .label("running"),
        select(func.count())
        .where(calls.c.waits_for == "worker", _of_tool)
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
_NEXT_OPTIONS = Sql(
    select(calls.c.options).where(calls.c.waits_for == "limit", _of_tool).order_by(calls.c.id).limit(1)
)
_OLDEST = Sql(
    select(calls.c.id)
    .where(calls.c.waits_for == "limit", _of_tool)
    .order_by(calls.c.id)
    .limit(Arg("count"))
    .with_for_update(skip_locked=True)
)
_PUBLISH = Sql(
    update(calls)
    .where(Among(calls.c.id, "ids"))
    .values(waits_for="worker", queue=Arg("queue"), published_at=Arg("now", Double()))
)
_BATCH = 1000


def may_start(tx: Transaction, call: Call) -> bool:
    """Whether there is room for one more attempt, which is then counted against the rate."""
    policy = call.policy
    *_, [use] = tx.read(_LOCK(name=call.name), _FORGET_STARTS(name=call.name), _USE(name=call.name))
    if _room(policy, use["running"], use["started"]) < 1:
        return False
    if policy.rate:
        tx.write(_ADD_START(id=new_id("start"), name=call.name, expires_at=use["now"] + policy.rate[1]))
    return True


def release(tx: Transaction, name: str, offered: Policy | None = None) -> None:
    """Publish as many of the tool's waiting calls as it has room for, oldest first.

    It goes by the next call's policy, unless it is given the one that a deploy may have changed since.
    """
    *_, [use], waiting = tx.read(
        _LOCK(name=name), _FORGET_STARTS(name=name), _USE(name=name), _NEXT_OPTIONS(name=name)
    )
    if not waiting:
        return
    policy = offered or Policy.from_stored(waiting[0]["options"])
    room = min(_room(policy, use["running"], use["started"]) - use["published"], _BATCH)
    if room >= 1 and (ids := [call["id"] for call in tx.rows(_OLDEST(name=name, count=int(room)))]):
        queue = queues_of(name)[0]
        tx.write(_PUBLISH(ids=ids, queue=queue, now=tx.now))
        tx.deliveries += [Delivery(queue, name, call_id, tx.now) for call_id in ids]
    if policy.rate:
        tx.announce("due", use["opens"] - use["now"] if use["opens"] else policy.rate[1])


def _room(policy: Policy, running: int, started: int) -> float:
    slots = math.inf if policy.max_concurrency is None else policy.max_concurrency - running
    return min(slots, policy.rate[0] - started if policy.rate else math.inf)
