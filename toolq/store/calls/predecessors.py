"""Pauses a tool whose deploy would lose the holds, sums or unknown outcomes of what it replaces.

A tool's predecessors are its last version and, if its name is new or has come back, the tools that its worker
does not serve. They are noted as it is published, and judged again whenever a worker comes or goes. So the
pause can begin when the old tool's last worker stops, and ends by itself when a deploy puts things right.
"""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property
from itertools import groupby

from sqlalchemy import delete, null, or_, select, update

from toolq.core.definition import ToolDefinition
from toolq.core.spelling import takes_text
from toolq.core.statuses import VERIFICATION, WaitsFor
from toolq.database.sql import Arg, Now, Record, Sql, arguments_for, upsert
from toolq.store.calls import recounts
from toolq.store.engine.tables import calls, effects, pauses, predecessors
from toolq.store.engine.tables.call_tables import BY_DEPLOY
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet.versions import History, Version

log = logging.getLogger("toolq.store")

LONGEST_ROLLOUT = 12 * 3600
"""A deploy takes no longer. So two tools that are both served for so long are two tools."""
LONGEST_GAP = 30 * 86400
"""A tool that has been gone for so long was removed on purpose, even if a new one looks like it."""
_SAME_MOMENT = 1
"""The tools of one worker are noted as come, or as gone, within so many seconds of each other."""
_HOLDS_TO_READ = 10_000
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+|[0-9]+")

_key = ("tool", "name", "digest")
_ALL = Sql(select(predecessors).order_by(*predecessors.c[_key]))
_ADD = upsert(predecessors, on_conflict={}, values=arguments_for(predecessors, *_key))
_one = [predecessors.c[name] == Arg(name) for name in _key]
_UPDATE = Sql(update(predecessors).where(*_one).values(arguments_for(predecessors, "loss", "together_since")))
_DROP = Sql(delete(predecessors).where(*_one))
_DROP_OF_TOOL = Sql(delete(predecessors).where(predecessors.c.tool == Arg("tool")))
_losses = select(*predecessors.c["tool", "loss"]).where(predecessors.c.loss.is_not(None))
LOSSES = Sql(_losses.order_by(*predecessors.c[_key]))
_IS_PAUSED = Sql(_losses.where(predecessors.c.tool == Arg("tool")))
_PAUSE = upsert(pauses, on_conflict={"resumed_at": null()}, values={"tool": Arg("tool"), "tenant": BY_DEPLOY})
_RESUME = Sql(
    update(pauses).where(pauses.c.tool == Arg("tool"), pauses.c.tenant == BY_DEPLOY).values(resumed_at=Now())
)
_some_holds = (
    select(effects.c.call_id)
    .where(or_(effects.c.expires_at.is_(None), effects.c.expires_at > Now()))
    .limit(_HOLDS_TO_READ)
    .subquery()
)
_its_tool = select(calls.c.name).where(calls.c.id == _some_holds.c.call_id).scalar_subquery()
_HOLDERS = Sql(select(_its_tool.label("name")).select_from(_some_holds), lambda name: name)
_UNSETTLED = Sql(
    select(calls.c.id)
    .where(calls.c.waits_for.in_((WaitsFor.SETTLEMENT, *VERIFICATION)), calls.c.name == Arg("name"))
    .where(calls.c.signature != calls.c.id)  # that is how `forget_effects` marks a call
    .limit(1)
)


def find(
    tx: Transaction, served: Sequence[ToolDefinition], digests: Mapping[str, str], whole: bool
) -> list[Record]:
    """Return the predecessors of the tools that a worker is about to publish."""
    if not (guarded := [tool for tool in served if tool.policy.is_guarded and not tool.policy.read_only]):
        return []
    history, found = History(tx), []
    current = [version for name in history.versions for version in history.current(name)]
    # Time in which no tool was served does not count, since nothing could have replaced one then.
    latest = max((version.last_seen_at for version in current), default=tx.now)
    for tool in guarded:
        before = [each for each in history.current(tool.name) if each.tool.policy.is_guarded]
        replaced = [
            each
            for each in current
            if each.tool.name not in digests and each.tool.policy.is_guarded
            if not before or _came_in_place_of(history, each, before[-1])
            if (whole and latest - each.last_seen_at < LONGEST_ROLLOUT)
            or (_look_alike(tool, each.tool) and latest - each.last_seen_at < LONGEST_GAP)
        ]
        is_changed = before and all(each.digest != digests[tool.name] for each in before)
        # A version that was paused has guarded nothing, and its own predecessors still stand.
        if is_changed and not tx.rows(_IS_PAUSED(tool=tool.name)):
            replaced += before
        found += [{"tool": tool.name, "name": each.tool.name, "digest": each.digest} for each in replaced]
    return found


def _came_in_place_of(history: History, later: Version, earlier: Version) -> bool:
    """Whether a tool came as another went, and outlasted it. A rollback then renames it too."""
    came_at = history.first_seen_at(later.tool.name)
    return (
        came_at - history.first_seen_at(earlier.tool.name) > _SAME_MOMENT
        and earlier.last_seen_at - came_at < LONGEST_ROLLOUT
        and later.last_seen_at - earlier.last_seen_at > _SAME_MOMENT
    )


def review(tx: Transaction, found: Sequence[Record] = (), published: Collection[str] = ()) -> None:
    """Pause or resume each tool that has predecessors. The caller has locked the stamp."""
    for each in found:
        tx.write(_ADD(**each))
    if not (noted := tx.rows(_ALL())):
        return
    judge = _Judge(tx)
    for name, group in groupby(noted, lambda row: row["tool"]):
        rows = list(group)
        judged = [judge.verdict(row) for row in rows]
        for row, verdict in zip(rows, judged, strict=True):
            if verdict != row:
                tx.write(_UPDATE(**verdict) if verdict else _DROP(**row))
            if verdict and verdict["loss"] and (verdict["loss"] != row["loss"] or name in published):
                log.warning("%s", verdict["loss"])
        is_paused = any(verdict and verdict["loss"] for verdict in judged)
        if is_paused != any(row["loss"] for row in rows):
            tx.write((_PAUSE if is_paused else _RESUME)(tool=name))
            tx.announce("due", 0)  # the sweeper stops or resumes the calls that wait


def dismiss(tx: Transaction, tool: str) -> bool:
    """A person has said that the tool starts afresh. Returns whether it was paused."""
    if was_paused := bool(tx.rows(_IS_PAUSED(tool=tool))):
        tx.write(_DROP_OF_TOOL(tool=tool))
        tx.write(_RESUME(tool=tool))
    return was_paused


def _look_alike(new: ToolDefinition, old: ToolDefinition) -> bool:
    is_described_alike = (new.description or new.parameters) == (old.description or old.parameters)
    ours, theirs = ({word.lower() for word in _WORD.findall(tool.name)} for tool in (new, old))
    return is_described_alike or ours <= theirs or theirs <= ours


class _Judge:
    def __init__(self, tx: Transaction) -> None:
        self._tx, self._history = tx, History(tx)
        # Each of a hundred new tools may have a hundred predecessors, so nothing is worked out twice.
        self._names_of_effect = cache(self._history.names_of_effect)
        self._has_heir = cache(self._look_for_heir)
        self._has_unsettled = cache(lambda name: bool(tx.rows(_UNSETTLED(name=name))))
        self._has_shares = cache(lambda prefix: recounts.has_shares(tx, prefix))

    def verdict(self, row: Record) -> Record | None:
        """Return the predecessor's row as it should be now, or None if it can be forgotten."""
        history, now = self._history, self._tx.now
        earlier, versions = history.versions[row["name"]][row["digest"]], history.current(row["tool"])
        old, together_since, may_grow = earlier.tool, None, False
        if old.name != row["tool"]:
            ours, theirs = history.workers_of(row["tool"]), history.workers_of(old.name)
            since = row["together_since"] or now
            if any(old.name in worker for worker in ours) or now - since > LONGEST_ROLLOUT:
                return None
            together_since = since if ours and theirs else None
            # In a rolling deploy the old tool has not gone yet, but the new worker has its other tools.
            is_going = not theirs or any(2 * len(one & two) >= len(two) for one in ours for two in theirs)
            is_alike = any(each.tool.effect == old.effect or _look_alike(each.tool, old) for each in versions)
            if not (is_alike or (is_going and not self._has_heir(old.name, old.effect))):
                return row | {"loss": None, "together_since": together_since}
            may_grow = bool(theirs) and is_going
        if losses := [loss for each in versions if (loss := self._loss(each.tool, old, may_grow))]:
            return row | {"loss": losses[0], "together_since": None}
        # A version that is still served may yet take a hold, or add to a sum.
        return row | {"loss": None, "together_since": together_since} if earlier.workers else None

    def _look_for_heir(self, old_name: str, effect: str) -> bool:
        """Whether a tool that came as this one went has its effect, and so is known to replace it."""
        history = self._history
        went_at = history.current(old_name)[-1].last_seen_at
        came_after = max(history.first_seen_at(old_name), went_at - LONGEST_ROLLOUT)
        return any(
            tool.effect == effect and history.first_seen_at(name) > came_after
            for name, tool in history.offered.items()
        )

    def _loss(self, new: ToolDefinition, old: ToolDefinition, may_grow: bool) -> str | None:
        """Return what the new version would lose, and both ways out. Sums are recounted where they can be.

        With `may_grow`, the old one is still served, and its first hold or share could come at any moment.
        """
        names, is_renamed = self._names_of_effect(old.name, old.effect), new.name != old.name
        has_effect = old.effect in self._names_of_effect(new.name, new.effect)
        same_effect = f'give it `effect="{old.effect}"`'
        loses_sums = self._loses_sums(new, old, names, has_effect or not is_renamed, may_grow)
        if _misses_holds(new, old, has_effect) and (may_grow or self._has_holds(names)):
            what, fix = "holds", "give it the `once_per` that it had, with the same parameters and types"
            fix = fix if has_effect else same_effect
        elif loses_sums:
            what, fix = "caps' sums", "keep the old cap beside the new one for one window"
            fix = fix if has_effect or not is_renamed else same_effect
        elif is_renamed and self._loses_unknown_outcomes(new, old):
            what, fix = "unknown outcomes", "settle them with `toolq resolve` before you resume it"
        else:
            return None
        whose = f"`{old.name}`, which it may replace" if is_renamed else "its last version"
        return (
            f"`{new.name}` is paused, because it would not see the {what} of {whose}. If they apply to it, "
            f"{fix}. To go on without them, run `toolq resume {new.name} --all-tenants`."
        )

    def _has_holds(self, names: set[str]) -> bool:
        return self._holders is None or not names.isdisjoint(self._holders)

    @cached_property
    def _holders(self) -> set[str] | None:
        """The tools that have holds, or None if any may. A hold names no tool once its call is pruned."""
        found = self._tx.rows(_HOLDERS())
        return None if len(found) == _HOLDS_TO_READ or None in found else set(found)

    def _loses_unknown_outcomes(self, new: ToolDefinition, old: ToolDefinition) -> bool:
        """Without a hold, such a call stops only an equal one, and a tool's name is part of that."""
        takes_the_same = set(old.parameters.get("required", ())) <= set(new.parameters.get("properties", ()))
        return old.policy.once_per is None and takes_the_same and self._has_unsettled(old.name)

    def _loses_sums(
        self, new: ToolDefinition, old: ToolDefinition, names: set[str], is_heir: bool, may_grow: bool
    ) -> bool:
        if not (new.caps and old.caps):
            return False
        if not is_heir:
            return may_grow or any(map(self._has_shares, recounts.prefixes_of(names, old.caps)))
        before, after = ({cap.sum_name[:2] for cap in tool.caps} for tool in (old, new))
        added = {cap.sum_name: cap for cap in new.caps if cap.sum_name[:2] not in before}
        is_whole = recounts.recount(self._tx, new, list(added.values()), old, names)
        return not (is_whole or before <= after)


def _misses_holds(new: ToolDefinition, old: ToolDefinition, has_effect: bool) -> bool:
    if new.policy.once_per is None or old.policy.once_per is None:
        return False
    # A function still meets the holds of a list, but a list cannot work out a function's value.
    was_function = old.policy.once_by == "function" and new.policy.once_by != "function"
    return was_function or not has_effect or _held_values(new) != _held_values(old)


def _held_values(tool: ToolDefinition) -> dict[str, bool]:
    """A hold's key depends on the names of these parameters, and on whether each is text."""
    declared = tool.parameters.get("properties", {})
    return {name: takes_text(declared.get(name)) for name in tool.policy.once_per or ()}
