"""A pause that was asked for by a pattern also pauses the matching tools that are deployed later.

Whoever adds or applies a pattern has locked the stamp, so that no tool is published unseen in between.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from sqlalchemy import delete, null, select

from toolq.core.definition import ToolDefinition
from toolq.database.sql import Arg, Now, Sql, arguments_for, upsert
from toolq.store.engine.tables import pause_patterns, pauses
from toolq.store.engine.transaction import Transaction

WRITES = "--writes"
"""The pattern that matches every tool that is not `read_only`."""

_ALL = Sql(select(pause_patterns).order_by(pause_patterns.c.tenant))
_ADD = upsert(
    pause_patterns,
    on_conflict={"paused_at": Now()},
    values={**arguments_for(pause_patterns, "pattern", "tenant"), "paused_at": Now()},
    returning=[pause_patterns.c.pattern],
)
_REMOVE = Sql(
    delete(pause_patterns)
    .where(pause_patterns.c.pattern == Arg("pattern"), pause_patterns.c.tenant == Arg("tenant"))
    .returning(pause_patterns.c.pattern)
)
_PAUSED = Sql(select(pauses.c.tool).where(pauses.c.tenant == Arg("tenant"), pauses.c.resumed_at.is_(None)))
# A tool that someone has resumed since the pattern was given stays resumed when its worker restarts.
_PAUSE = upsert(
    pauses,
    on_conflict={"resumed_at": null()},
    values=arguments_for(pauses, "tool", "tenant"),
    where=pauses.c.resumed_at < Arg("paused_at"),
)


def matches(pattern: str, tool: ToolDefinition) -> bool:
    return not tool.policy.read_only if pattern == WRITES else fnmatchcase(tool.name, pattern)


def is_pattern(text: str) -> bool:
    """A plain name needs no row here, since the tool's own pause outlasts its deploys."""
    return text == WRITES or not set("*?[").isdisjoint(text)


def add(tx: Transaction, tenant: str, pattern: str) -> None:
    """Tools that were published before this commit are left to the caller, who reads them after it."""
    tx.rows(_ADD(pattern=pattern, tenant=tenant))


def remove(tx: Transaction, tenant: str, pattern: str) -> bool:
    return bool(tx.rows(_REMOVE(pattern=pattern, tenant=tenant)))


def remove_unused(tx: Transaction, tenant: str) -> None:
    """End each pattern whose tools have all been resumed, as nothing would show that it still stands."""
    found, paused = tx.read(_ALL(), _PAUSED(tenant=tenant))
    for pattern in (each["pattern"] for each in found if each["tenant"] == tenant):
        if not any(pattern == WRITES or fnmatchcase(each["tool"], pattern) for each in paused):
            remove(tx, tenant, pattern)


def apply(tx: Transaction, published: Iterable[ToolDefinition]) -> None:
    """Pause the matching tools in the commit that publishes them, so that none of their calls can start."""
    found = tx.rows(_ALL())
    for tool in published:
        for each in found:
            if matches(each["pattern"], tool):
                tx.write(_PAUSE(tool=tool.name, tenant=each["tenant"], paused_at=each["paused_at"]))
