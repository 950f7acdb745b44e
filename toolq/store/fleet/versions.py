"""The versions that each tool has had, whose holds and sums a deploy must not forget."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from sqlalchemy import select

from toolq.core import jsontext
from toolq.core.cap import Cap, SumName
from toolq.core.definition import Policy, ToolDefinition
from toolq.database.sql import Among, Record, Sql
from toolq.store.engine.tables import processes, tools
from toolq.store.engine.transaction import Transaction

_in_order = (tools.c.name, tools.c.last_seen_at, tools.c.first_seen_at)
_outlines = select(*tools.c["name", "digest", "options", "first_seen_at", "last_seen_at", "removed_at"])
OUTLINES = Sql(_outlines.order_by(*_in_order))
"""Every version without its description and parameters. Of each tool, the one that was seen last is last."""
_OUTLINES_OF = Sql(_outlines.where(Among(tools.c.name, "names")))
_WHOLE = Sql(select(tools).order_by(*_in_order))
_SERVED = Sql(select(processes.c.tools))

Sum = tuple[str, SumName]
"""An effect, and what one of its caps adds up."""


def to_stored(tool: ToolDefinition) -> Record:
    return {
        "description": tool.description,
        "parameters": tool.parameters,
        "options": tool.policy.to_stored(),
    }


def digest_of(tool: ToolDefinition) -> str:
    return jsontext.fingerprint(to_stored(tool))


def definition_of(version: Record) -> ToolDefinition:
    policy = Policy.from_stored(version["options"])
    return ToolDefinition(version["name"], version["description"], version["parameters"], policy)


def recent_sums(tx: Transaction, names: list[str], other_than: Collection[Sum]) -> set[Sum]:
    """Return the sums of these tools' versions that are served, or were within the sum's window."""
    found = []
    for version in tx.rows(_OUTLINES_OF(names=names)):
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


def has_replaced_all_others(tx: Transaction, tool: ToolDefinition) -> bool:
    """Whether this is the tool's newest version, and no worker serves another."""
    known, served = tx.read(_OUTLINES_OF(names=[tool.name]), _SERVED())
    newest = max(known, key=lambda version: version["first_seen_at"], default={}).get("digest")
    return newest == digest_of(tool) and all(
        each["tools"].get(tool.name, newest) == newest for each in served
    )


def with_former_effects(
    offered: Mapping[str, ToolDefinition], versions: Iterable[Record]
) -> dict[str, ToolDefinition]:
    """Give each tool the other names under which its effect may have been held."""
    formers = _former_effects({name: tool.effect for name, tool in offered.items()}, versions)
    return {
        name: replace(tool, policy=replace(tool.policy, former_effects=sorted(formers[tool.effect])))
        if formers[tool.effect]
        else tool
        for name, tool in offered.items()
    }


def _former_effects(offered: Mapping[str, str], versions: Iterable[Record]) -> defaultdict[str, set[str]]:
    """Return each effect's other names. `offered` has each tool's effect.

    They are the names of the tools that share the effect, even removed ones, and their earlier effects.
    An earlier effect that another tool still has is that tool's, or two tools could never part.
    """
    had = defaultdict(list)
    for version in versions:
        had[version["name"]].append(version["options"].get("effect") or version["name"])
    in_use = set(offered.values())
    formers: defaultdict[str, set[str]] = defaultdict(set)
    for name, effects in had.items():
        effect = offered.get(name, effects[-1])
        formers[effect] |= {name, *(set(effects) - in_use)} - {effect}
    for effect in in_use:
        # A removed tool may have shared one of those earlier effects, and had others before it.
        while more := {each for name in formers[effect] - in_use for each in formers[name]} - formers[effect]:
            formers[effect] |= more
    return formers


@dataclass(frozen=True, slots=True)
class Version:
    tool: ToolDefinition
    digest: str
    first_seen_at: float
    last_seen_at: float
    """It is the present time while a worker serves the version."""
    removed: bool
    workers: list[frozenset[str]]
    """The names of all the tools of each worker that serves it."""


class History:
    """Every version that was ever published. A worker counts until it has left or is given up for dead."""

    def __init__(self, tx: Transaction) -> None:
        self._rows, served = tx.read(_WHOLE(), _SERVED())
        workers = defaultdict(list)
        for process in served:
            for version in process["tools"].items():
                workers[version].append(frozenset(process["tools"]))
        self.versions: dict[str, dict[str, Version]] = {}
        """By the tool's name, and then by digest."""
        for row in self._rows:
            serving = workers[row["name"], row["digest"]]
            self.versions.setdefault(row["name"], {})[row["digest"]] = Version(
                definition_of(row),
                row["digest"],
                row["first_seen_at"],
                tx.now if serving else row["last_seen_at"],
                row["removed_at"] is not None,
                serving,
            )
        current = [max(self.current(name), key=lambda each: each.first_seen_at) for name in self.versions]
        self.offered = {each.tool.name: each.tool for each in current if not each.removed}

    def current(self, name: str) -> list[Version]:
        """Return the tool's versions that are served, or else the one that was served last."""
        known = list(self.versions.get(name, {}).values())
        return [version for version in known if version.workers] or known[-1:]

    def workers_of(self, name: str) -> list[frozenset[str]]:
        return [worker for version in self.current(name) for worker in version.workers]

    def first_seen_at(self, name: str) -> float:
        return min(version.first_seen_at for version in self.versions[name].values())

    def names_of_effect(self, name: str, effect: str) -> set[str]:
        """Return every name under which a tool with this effect looks for holds."""
        offered = {tool.name: tool.effect for tool in self.offered.values()} | {name: effect}
        return {name, effect, *_former_effects(offered, self._rows)[effect]}
