"""What the earlier versions of a tool counted, which a deploy must not forget."""

from collections.abc import Collection

from sqlalchemy import select

from toolq.core.cap import Cap, SumName
from toolq.core.definition import Policy
from toolq.database.sql import Among, Sql
from toolq.store.engine.tables import processes, tools
from toolq.store.engine.transaction import Transaction

_VERSIONS = Sql(
    select(*tools.c["name", "digest", "options", "last_seen_at"]).where(Among(tools.c.name, "names"))
)
_SERVED = Sql(select(processes.c.tools))

Sum = tuple[str, SumName]
"""An effect, and what one of its caps adds up."""


def recent_sums(tx: Transaction, names: list[str], other_than: Collection[Sum]) -> set[Sum]:
    """Return the sums of these tools' versions that are served, or were within the sum's window."""
    found = []
    for version in tx.rows(_VERSIONS(names=names)):
        policy = Policy.from_stored(version["options"])
        for cap in map(Cap.from_stored, policy.caps or ()):
            if (each := (policy.effect or version["name"], cap.sum_name)) not in other_than:
                found.append((each, version, version["last_seen_at"] + cap.within > tx.now))
    if not found:
        return set()
    served = {pair for process in tx.rows(_SERVED()) for pair in process["tools"].items()}
    return {
        each
        for each, version, is_recent in found
        if is_recent or (version["name"], version["digest"]) in served
    }
