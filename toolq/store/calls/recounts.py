"""Fills the sums of a cap with a new `of` or `per`, from the calls that the tool's earlier caps counted."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain

from sqlalchemy import ColumnElement, Select, except_, or_, select

from toolq.core.cap import Cap
from toolq.core.definition import ToolDefinition
from toolq.core.values import counted_by
from toolq.database.sql import Among, Arg, Now, Sql
from toolq.store.calls import effects, shares
from toolq.store.engine.tables import calls, cap_shares, jobs
from toolq.store.engine.transaction import Transaction

MOST_CALLS = 5000
"""A worker recounts as it registers, and other workers wait for that."""


def _counted_under(prefix: ColumnElement[str]) -> Select[tuple[str]]:
    return select(cap_shares.c.call_id).where(
        cap_shares.c.key > prefix,
        cap_shares.c.key < prefix.concat("~"),
        or_(cap_shares.c.expires_at.is_(None), cap_shares.c.expires_at > Now()),
    )


_old, _new = (_counted_under(Arg(name, cap_shares.c.key.type)) for name in ("old", "new"))
_ANY = Sql(_old.limit(1))
_UNCOUNTED = Sql(except_(_old, _new).limit(MOST_CALLS + 1))
_CALLS = Sql(
    select(*calls.c["id", "tenant", "arguments", "attempts", "finished_at"], jobs.c.user)
    .join(jobs, jobs.c.id == calls.c.job_id)
    .where(Among(calls.c.id, "ids"))
)


def prefixes_of(names: Iterable[str], caps: Iterable[Cap]) -> set[str]:
    return {shares.prefix_of(name, cap.sum_name) for cap in caps for name in names}


def has_shares(tx: Transaction, prefix: str) -> bool:
    """Whether a sum whose key begins so counts anything now."""
    return bool(tx.rows(_ANY(old=prefix)))


def recount(
    tx: Transaction, tool: ToolDefinition, caps: list[Cap], earlier: ToolDefinition, names: set[str]
) -> bool:
    """Add to these caps each call that the earlier version's caps count. Returns False if one is left out."""
    olds = prefixes_of(names, earlier.caps)
    added: defaultdict[str, dict[str, tuple[Decimal, float]]] = defaultdict(dict)
    is_whole = True
    for cap in caps:
        new = shares.prefix_of(tool.effect, cap.sum_name)
        ids = {row["call_id"] for row in chain(*tx.read(*(_UNCOUNTED(old=old, new=new) for old in olds)))}
        can_read = ids and len(ids) <= MOST_CALLS and not tool.policy.converts_capped
        stored = tx.rows(_CALLS(ids=ids)) if can_read else []
        is_whole &= len(stored) == len(ids)
        for call in stored:
            expires_at = (call["finished_at"] or tx.now) + cap.within
            # A call that has yet to start is checked again, and takes its own share then.
            if not call["attempts"] or expires_at <= tx.now:
                continue
            values = earlier.with_defaults(call["arguments"])
            # Only a worker knows what a tool receives for an object, such as its fields' defaults.
            if any(name not in values or isinstance(values[name], dict | list) for name in cap.parameters):
                is_whole = False
                continue
            per, amount = counted_by(cap, tool, values, call["user"])
            key = shares.key_of(call["tenant"], tool.effect, cap.sum_name, per)
            added[key][call["id"]] = Decimal(amount or cap.limit), expires_at
    effects.lock(tx, [], *added)
    for key, parts in added.items():
        shares.add_earlier_calls(tx, key, parts)
    return is_whole
