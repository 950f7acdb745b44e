"""Pausing and resuming a tool, for one tenant or for all."""

from collections.abc import Iterator, Sequence
from typing import Literal

from sqlalchemy import ColumnElement, Select, and_, delete, null, or_, select, update

from toolq.core.decider import Decider
from toolq.core.statuses import NEEDS_A_WORKER, WaitsFor
from toolq.database.sql import Arg, Now, Sql, arguments_for, unindexed, upsert
from toolq.store import audit
from toolq.store.calls import effects, gates, predecessors
from toolq.store.calls.gates import pause as pause_gate
from toolq.store.engine.locks import lock_calls
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, pauses
from toolq.store.engine.tables import pause_patterns as patterns_table
from toolq.store.engine.tables.call_tables import ALL_TENANTS, BY_DEPLOY, IS_PAUSED
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH, Work
from toolq.store.fleet import pause_patterns, stamp

# Verifying changes nothing, so it goes on.
_STOPPED = tuple(wait for wait in NEEDS_A_WORKER if wait != WaitsFor.TO_VERIFY)

_PAUSE = upsert(
    pauses,
    on_conflict={"resumed_at": null()},
    values=arguments_for(pauses, "tool", "tenant"),
    where=pauses.c.resumed_at.is_not(None),
    returning=[pauses.c.tool],
)
_in_force = pauses.c.resumed_at.is_(None)
_RESUME = Sql(
    update(pauses)
    .where(pauses.c.tool == Arg("tool"), pauses.c.tenant == Arg("tenant"), _in_force)
    .values(resumed_at=Now())
    .returning(pauses.c.tool)
)
_PAUSED_TOOLS = Sql(
    select(pauses.c.tool).where(_in_force, pauses.c.tenant.in_([Arg("tenant"), ALL_TENANTS, BY_DEPLOY])),
    lambda tool: str(tool),
)


def _calls_to(change: Literal["stop", "resume"], tool: ColumnElement[str]) -> Select[tuple[str]]:
    if change == "stop":
        return select(calls.c.id).where(calls.c.waits_for.in_(_STOPPED), calls.c.name == tool, IS_PAUSED)
    return select(calls.c.id).where(calls.c.waits_for == WaitsFor.RESUME, calls.c.name == tool, ~IS_PAUSED)


_TO_STOP, _TO_RESUME = (Sql(_calls_to(change, Arg("tool")).limit(BATCH)) for change in ("stop", "resume"))
_each = pauses.alias("each")
_has_calls_to_stop, _has_calls_to_resume = (
    _calls_to(change, _each.c.tool).limit(1).correlate(_each).scalar_subquery().is_not(None)
    for change in ("stop", "resume")
)
TOOLS_TO_ALIGN = Sql(
    select(_each.c.tool.label("id"))
    .distinct()
    .where(
        or_(
            and_(_each.c.resumed_at.is_(None), _has_calls_to_stop),
            and_(_each.c.resumed_at.is_not(None), _has_calls_to_resume),
        )
    )
)
# A lifted pause is kept for a while, since a claim that saw it may stop a call after the others have gone on.
# While a pattern stands, it also records that the tool is an exception.
FORGET_LIFTED = Sql(
    delete(pauses).where(
        pauses.c.resumed_at < Now() - 600,
        unindexed(pauses.c.tenant).not_in(select(patterns_table.c.tenant)),
        unindexed(pauses.c.tool).not_in(select(_each.c.tool).where(_has_calls_to_resume)),
    )
)


def pause(
    store: Store, tenant: str, tool: str, decider: Decider, all_tenants: bool
) -> Iterator[Literal[True]]:
    return pause_all(store, tenant, [tool], [], decider, all_tenants)


def pause_all(
    store: Store,
    tenant: str,
    tools: Sequence[str],
    patterns: Sequence[str],
    decider: Decider,
    all_tenants: bool,
) -> Iterator[Literal[True]]:
    """Yields between its transactions. Once it has ended, no attempt starts.

    A claim that missed the pause holds its job's lock. Stopping the waiting calls takes each such lock, and
    so waits for those claims.
    """
    store.run(_begin_pause, tenant, tools, patterns, decider, all_tenants)
    for tool in tools:
        while store.run(align_calls, tool):
            yield True


def _begin_pause(
    tx: Transaction,
    tenant: str,
    tools: Sequence[str],
    patterns: Sequence[str],
    decider: Decider,
    all_tenants: bool,
) -> None:
    """Any resume ends a pattern that has no paused tool, so the two are stored in one commit."""
    stamp.lock(tx)
    _change(tx, "paused", tenant, tools, decider, all_tenants)
    for pattern in filter(pause_patterns.is_pattern, patterns):
        pause_patterns.add(tx, ALL_TENANTS if all_tenants else tenant, pattern)
        _record(tx, "paused", tenant, pattern, decider, all_tenants)


def resume(tx: Transaction, tenant: str, tool: str, decider: Decider, all_tenants: bool) -> None:
    resume_all(tx, tenant, [tool], [tool], decider, all_tenants)


def resume_all(
    tx: Transaction,
    tenant: str,
    tools: Sequence[str],
    patterns: Sequence[str],
    decider: Decider,
    all_tenants: bool,
) -> None:
    whose = ALL_TENANTS if all_tenants else tenant
    stamp.lock(tx)
    for pattern in patterns:
        # A deploy's pause is lifted only by name, so that `--writes` cannot accept a loss unseen.
        if was_by_deploy := all_tenants and pattern in tools and predecessors.dismiss(tx, pattern):
            stamp.renew(tx)
        if was_by_deploy or pause_patterns.remove(tx, whose, pattern):
            _record(tx, "resumed", tenant, pattern, decider, all_tenants)
    _change(tx, "resumed", tenant, tools, decider, all_tenants)
    pause_patterns.remove_unused(tx, whose)
    for tool in tools:
        tx.then(Work.ALIGN_PAUSED_CALLS, tool)


def _change(
    tx: Transaction, change: str, tenant: str, tools: Sequence[str], decider: Decider, all_tenants: bool
) -> None:
    statement = _PAUSE if change == "paused" else _RESUME
    for tool in sorted(tools):
        if tx.rows(statement(tool=tool, tenant=ALL_TENANTS if all_tenants else tenant)):
            _record(tx, change, tenant, tool, decider, all_tenants)


def _record(
    tx: Transaction, change: str, tenant: str, tool: str, decider: Decider, all_tenants: bool
) -> None:
    details = {"all_tenants": True} if all_tenants else None
    audit.record(tx, tenant, f"tool.{change}", decider, tool=tool, arguments=details)


def align_calls(tx: Transaction, tool: str) -> bool:
    """Stop or resume a batch of the tool's calls, as its pauses say. Returns True if more must be stopped."""
    to_stop, to_resume = tx.read(_TO_STOP(tool=tool), _TO_RESUME(tool=tool))
    ids = [call["id"] for call in (*to_stop, *to_resume)]
    found = sorted(lock_calls(tx, ids, of_call=("is_paused",)) if ids else [], key=lambda pair: pair[1].id)
    effects.lock(tx, (call for _, call in found if call.waits_for == WaitsFor.RESUME))
    for job, call in found:
        if call.waits_for in _STOPPED:
            pause_gate.passes(tx, job, call, starting=True)
        elif call.waits_for == WaitsFor.RESUME and not tx.large(call, "is_paused"):
            if not call.attempts:
                call.update(checked=False)  # what the check saw may have changed during the pause
            gates.dispatch(tx, job, call)
    if BATCH in (len(to_stop), len(to_resume)):
        tx.announce("due", 0)
    return len(to_stop) == BATCH


def paused_tools(store: Store, tenant: str) -> set[str]:
    return set(store.rows(_PAUSED_TOOLS(tenant=tenant)))
