"""The audit log. An entry commits with the change that it tells of, and outlives the job.

Only two things change it afterwards: deleting content blanks it, and `remove_older` removes it.
"""

import os
import time
from collections.abc import Iterator
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, delete, func, insert, null, select, update

from toolq.core.decider import Decider
from toolq.database.sql import CLOCK, Among, Arg, Record, Sql, arguments_for, insert_into, unindexed
from toolq.store.engine.large import LargeColumns
from toolq.store.engine.rows import Call
from toolq.store.engine.rows.row import id_prefix
from toolq.store.engine.store import Store
from toolq.store.engine.tables import audit, calls, conversations, jobs
from toolq.store.engine.transaction import Transaction

_BATCH = 1000
_GIVEN = ("id", "at", "kind", "person", "key", "reason", "outcome")
_ADD = insert_into(audit, *_GIVEN, "tenant", "tool", "user", "arguments")

_top = jobs.alias("top")
_conversation = (
    select(conversations.c.lookup)
    .join_from(_top, conversations, conversations.c.key == _top.c.conversation_key)
    .where(_top.c.id == func.coalesce(jobs.c.root_job_id, jobs.c.id))
)
_OF_CALL: dict[str, Any] = {
    **arguments_for(audit, *_GIVEN),
    **{name: calls.c[name] for name in ("tenant", "job_id", "arguments")},
    **{name: jobs.c[name] for name in ("user", "agent", "agent_version")},
    "tool": calls.c.name,
    "call_id": calls.c.id,
    "conversation": _conversation.scalar_subquery(),
}
_ADD_OF_CALL = Sql(
    insert(audit).from_select(
        list(_OF_CALL),
        select(*(value.label(name) for name, value in _OF_CALL.items()))
        .join_from(calls, jobs, jobs.c.id == calls.c.job_id)
        .where(calls.c.id == Arg("call_id")),
    )
)


def record(
    tx: Transaction,
    tenant: str,
    kind: str,
    decider: Decider | None = None,
    *,
    tool: str | None = None,
    user: str | None = None,
    arguments: dict[str, Any] | None = None,
    reason: str | None = None,
) -> None:
    """Record a change that is not a call's. The transaction must have read something, to have its time."""
    entry = _entry(tx, kind, decider, reason, None)
    tx.write(_ADD(**entry, tenant=tenant, tool=tool, user=user, arguments=arguments))


def record_call(
    tx: Transaction,
    call: Call,
    kind: str,
    decider: Decider | None = None,
    *,
    reason: str | None = None,
    outcome: str | None = None,
) -> None:
    """Record a change to a call. SQL copies the call's and the job's columns, which saves a round trip."""
    entry = _entry(tx, kind, decider, reason, outcome)
    tx.write_last(entry["id"], _ADD_OF_CALL(**entry, call_id=call.id))


def _entry(
    tx: Transaction, kind: str, decider: Decider | None, reason: str | None, outcome: str | None
) -> Record:
    # Ids sort by the database's clock, and then by this process's, which orders one transaction's entries.
    entry_id = f"{id_prefix('audit', tx.now)}{time.time_ns():016x}{os.urandom(3).hex()}"
    who = {"person": decider and decider.person, "key": decider and decider.key}
    return {"id": entry_id, "at": tx.now, "kind": kind, "reason": reason, "outcome": outcome} | who


def _indexed(name: str) -> list[ColumnElement[bool]]:
    """Word a filter as its index does. A person or a user may be too long to be indexed whole."""
    column, value = audit.c[name], Arg(name, audit.c[name].type)
    of_tenant = unindexed(audit.c.tenant) == Arg("tenant")
    if name not in ("user", "person"):
        return [of_tenant, column == value]
    # Given a plain equality, SQLite would put the value into the expression, and then miss its index.
    return [of_tenant, func.substr(column, 1, 200) == func.substr(value, 1, 200), unindexed(column) == value]


_LARGE = LargeColumns(audit.c.arguments)
_SMALL = [column for column in audit.c if column.name not in ("tenant", "conversation", "arguments")]
_IN_RANGE = (audit.c.id > Arg("first"), audit.c.id < Arg("last"))
_NARROWEST_FIRST = ("call_id", "user", "person", "agent_version", "tool", "kind")


def page(store: Store, tenant: str, filters: dict[str, Any], after: str | None, count: int) -> list[Record]:
    """Return entries, newest first. An id begins with its entry's time, so a period is a range of ids."""
    first = id_prefix("audit", filters.get("since", 0))
    last = min(after or "~", id_prefix("audit", filters["until"]) if "until" in filters else "~")
    given = filters | {"tenant": tenant, "first": first, "last": last}
    names = [name for name in _NARROWEST_FIRST if name in filters]
    if len(names) > 1:
        reached = store.read(*(_far_entry(name)(**given) for name in names))
        names.insert(0, names.pop(reached.index(min(reached))))
    return store.rows(_page(tuple(names))(**given, count=count))


@cache
def _far_entry(name: str) -> Sql[str]:
    """Find the id of a filter's 2,000th match. The filter that reaches furthest back reads the least."""
    matches = select(audit.c.id).where(*_indexed(name), *_IN_RANGE).order_by(audit.c.id.desc())
    return Sql(matches.offset(2000).limit(1), into=lambda id: id)


@cache
def _page(names: tuple[str, ...]) -> Sql:
    """The first filter picks the index. Another is hidden from the planner, unless that index has it."""
    indexed = _indexed(names[0]) if names else [audit.c.tenant == Arg("tenant")]
    others = [
        (audit.c[name] if {names[0], name} == {"tool", "kind"} else unindexed(audit.c[name]))
        == Arg(name, audit.c[name].type)
        for name in names[1:]
    ]
    return Sql(
        select(*_SMALL, *_LARGE.selected())
        .where(*indexed, *others, *_IN_RANGE)
        .order_by(audit.c.id.desc())
        .limit(Arg("count")),
        _LARGE.into(dict),
    )


_blank = update(audit).values(user=null(), arguments=null(), reason=null(), conversation=null())
_BLANK_CONVERSATION = Sql(_blank.where(audit.c.conversation == Arg("lookup")).returning(audit.c.id))
_some_of_user = select(audit.c.id).where(*_indexed("user")).limit(_BATCH).correlate(None)
_BLANK_USER = Sql(_blank.where(Among(audit.c.id, _some_of_user)).returning(audit.c.id))


def blank_conversation(tx: Transaction, lookup: str) -> bool:
    """Blank a conversation's entries, and return whether it had any. They outlive its pruning."""
    return bool(tx.rows(_BLANK_CONVERSATION(lookup=lookup)))


def blank_user(tx: Transaction, tenant: str, user: str, decider: Decider | None) -> bool:
    """Blank a batch of the user's entries, and give whether there may be more. The last one is recorded."""
    if len(tx.rows(_BLANK_USER(tenant=tenant, user=user))) == _BATCH:
        return True
    record(tx, tenant, "user.erased", decider)
    return False


_older = audit.c.id < Arg("before")
_COUNT_OLDER = Sql(select(func.count().label("count")).where(_older))
_some_older = select(audit.c.id).where(_older).order_by(audit.c.id).limit(_BATCH).correlate(None)
_REMOVE_OLDER = Sql(delete(audit).where(Among(audit.c.id, _some_older)).returning(audit.c.id))


def remove_older(store: Store, age: float, *, dry_run: bool = False) -> Iterator[int]:
    """Remove every tenant's entries that are over `age` seconds old. Yields the size of each batch."""
    before = id_prefix("audit", store.rows(CLOCK)[0]["now"] - age)
    if dry_run:
        yield store.rows(_COUNT_OLDER(before=before))[0]["count"]
        return
    while removed := store.run(Transaction.rows, _REMOVE_OLDER(before=before)):
        yield len(removed)
