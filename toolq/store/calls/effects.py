"""The holds that make a `once_per` effect happen once."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple, TypedDict
from uuid import UUID

from sqlalchemy import Text, cast, delete, func, or_, select, text, update

from toolq.core import jsontext
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.outcome import Effect
from toolq.core.spelling import typed
from toolq.core.statuses import FINAL, CallStatus, WaitsFor
from toolq.core.values import comparable
from toolq.database.sql import Among, Arg, Sql, arguments_for, unindexed, upsert
from toolq.store.calls import shares
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import calls, effects, jobs
from toolq.store.engine.tables.call_tables import BEING_VERIFIED, OUTCOME_MAY_BE_UNKNOWN, RESOLVABLE
from toolq.store.engine.transaction import Transaction


class _Hold(TypedDict):
    key: str | None
    call_id: str
    fingerprint: str
    """Hashes of what its call asked, with spaces between them. An equal call has one of them too."""
    expires_at: float | None


@dataclass(frozen=True, slots=True)
class Holder:
    """What a duplicate needs to know of the call that runs in its place."""

    id: str
    status: str
    waits_for: str | None
    result: Any
    error: dict[str, Any] | None
    decision: dict[str, Any] | None
    details: dict[str, Any] | None

    @property
    def resolvable(self) -> bool:
        return self.waits_for == WaitsFor.SETTLEMENT


# The update changes nothing. It is there to lock and return a row that already exists.
_LOCK = upsert(effects, on_conflict={"call_id": effects.c.call_id}, returning=[effects])
_TAKE_OVER = Sql(
    update(effects)
    .where(effects.c.key == Arg("key"))
    .values(arguments_for(effects, "call_id", "fingerprint", "expires_at"))
)
_mine = (Among(effects.c.key, "keys"), effects.c.call_id == Arg("call_id"))
_KEEP = Sql(update(effects).where(*_mine).values(arguments_for(effects, "expires_at")))
_FREE = Sql(delete(effects).where(*_mine))
_holders = select(*calls.c["id", "status", "waits_for", "result", "error", "decision", "details"])
_HOLDER = Sql(_holders.where(calls.c.id == Arg("id")), Holder)
_its_user = select(jobs.c.user).where(jobs.c.id == calls.c.job_id).scalar_subquery()
_unknown = _holders.where(
    text(OUTCOME_MAY_BE_UNKNOWN),
    # A detached call also has its answer while it runs, but the model was told that it is pending.
    or_(text(RESOLVABLE), text(BEING_VERIFIED), calls.c.unreported_in.is_(None)),
    unindexed(calls.c.tenant) == Arg("tenant"),
    func.coalesce(_its_user, "") == func.coalesce(Arg("user", jobs.c.user.type), ""),
).limit(1)
_EQUAL_AND_UNKNOWN = Sql(_unknown.where(calls.c.signature.in_([Arg("signature"), Arg("written")])), Holder)
# Few outcomes are unknown at a time, so this needs no index of its own.
_VALIDATED_ALIKE_AND_UNKNOWN = Sql(
    _unknown.where(
        cast(calls.c.details, Text).like(Arg("pattern", Text())),
        calls.c.signature != calls.c.id,  # that is how `forget_effects` marks a call
    ),
    Holder,
)
_FORMER: Sql[_Hold] = Sql(select(effects).where(Among(effects.c.key, "keys")).order_by(effects.c.key))
_NOBODY = ""
"""The `call_id` of a row that is inserted only to be locked. Such a row is deleted before the commit."""
_CONVERTED = "converted"
"""A word in the fingerprint of a hold whose value is not the one that was written, but a validator's."""


class Held(NamedTuple):
    call_id: str
    holder: Holder | None
    """That call, if it asked for the same and so has an outcome to share."""


def may_have_happened(call: Call) -> bool:
    """Whether the call may have changed the world. It alone decides whether a hold is freed.

    Each attempt counts, so one that changed nothing says nothing of the others. An attempt with no
    `effect`, such as an open one, may have acted. Only a person's word overrules them.
    """
    if call.resolution:
        return call.status == CallStatus.COMPLETED
    return any(attempt.get("effect") != Effect.NONE for attempt in call.attempts)


def is_holder(call: Call) -> bool:
    return call.effect is not None and call.duplicate_of is None


def keys_of(tenant: str, tool: ToolDefinition, arguments: dict[str, Any]) -> list[str]:
    """The key of the call's hold, if it needs one, and then the keys that its effect may have had before.

    These come from the arguments' JSON. Where a worker works out the effect's value, its keys come first.
    """
    if tool.policy.once_per is None:
        return []
    values, declared = tool.with_defaults(arguments), tool.parameters.get("properties", {})
    meant = {name: typed(values.get(name), declared.get(name)) for name in tool.policy.once_per}
    # Holds that were stored by toolq 0.2.0 or earlier have each text and time as it was written.
    as_written = {
        name: comparable(value) if isinstance(value, UUID | Decimal) else values.get(name)
        for name, value in meant.items()
    }
    return _keys_under_each_name(tenant, tool.name, tool.policy, comparable(meant), as_written)


def keys_of_value(call: Call, value: Any) -> list[str]:
    """As `keys_of`, for the value that a worker has worked out."""
    # A function's value is compared exactly, so it must never meet a value whose case was dropped.
    named = ["function", value] if call.policy.once_by == "function" else value
    return _keys_under_each_name(call.tenant, call.name, call.policy, named)


def rename(call: Call, keys: list[str]) -> None:
    """Give the call a new key for its hold. A hold under any key that it had before still stops it."""
    first, *formers = dict.fromkeys([*keys, *(_keys(call) if call.effect else ())])
    call.update(effect=first, former_effects=formers or None)


def note_validation(call: Call, keys: list[str], signature: str | None) -> None:
    """Record what validators made of the call's values, before it is given the `keys` for that."""
    written = call.unvalidated_effects or (_keys(call) if call.effect else [])
    is_converted = call.policy.once_by == "validators" and set(keys).isdisjoint(written)
    call.update(validated_signature=signature, unvalidated_effects=written if is_converted else None)


def _keys_under_each_name(tenant: str, tool_name: str, policy: Policy, *values: Any) -> list[str]:
    names = (policy.effect or tool_name, tool_name, *(policy.former_effects or ()))
    return list(dict.fromkeys(jsontext.fingerprint(tenant, name, each) for each in values for name in names))


def find_obstacle(tx: Transaction, job: Job, call: Call) -> Held | None:
    """Return an equal call whose outcome is unknown, or the holder of this call's effect.

    If there is neither, the call now holds its effect.
    """
    # A check or a cap may have had an equal call approved, and so made that one `at_most_once`.
    if (call.at_most_once or call.effect or call.policy.checked_by_worker) and not may_have_happened(call):
        signature, written = call.signatures
        equal = tx.first(
            _EQUAL_AND_UNKNOWN(signature=signature, written=written, tenant=call.tenant, user=job.user)
        )
        if not equal and call.policy.has_validators and call.validated_signature:
            pattern = f"%{call.validated_signature}%"
            equal = tx.first(_VALIDATED_ALIKE_AND_UNKNOWN(pattern=pattern, tenant=call.tenant, user=job.user))
        if equal:
            return Held(equal.id, equal)
    return take(tx, job, call) if call.effect else None


def lock(tx: Transaction, of_calls: Iterable[Call], *more: str) -> None:
    """Lock the calls' effects, their caps' sums and `more` in order, before any of them is touched.

    A single key needs no order, so it is locked only when it is used.
    """
    keys = set(more)
    for call in of_calls:
        keys.update(_keys(call) if call.effect else ())
        keys.update(shares.keys_of((*(call.shares or ()), *(call.reserved_shares or ()))))
    if len(keys) > 1:
        for key in sorted(keys - tx.locked_effects):
            tx.write(_LOCK(key=key, call_id=_NOBODY, fingerprint="", expires_at=None))
            tx.write_last(f"effect {key}", _FREE(keys=[key], call_id=_NOBODY))
            tx.locked_effects.add(key)


def take(tx: Transaction, job: Job, call: Call) -> Held | None:
    """Hold the call's effect, unless another call does.

    The holds' rows stay locked until the commit, and a holder writes its row as it ends. So a call
    that saw an open holder is always visible to the holder's search for its duplicates.
    """
    lock(tx, [call])
    mine = _hold(tx, call, _fingerprint(job, call))
    formers = [_FORMER(keys=call.former_effects)] if call.former_effects else []
    [hold], *found = tx.read(_LOCK(**mine), *formers)
    for former in chain(*found):
        if not _only_looks_alike(call, former) and (held := _held_by_another(tx, former, mine)):
            return held
    held = _held_by_another(tx, hold, mine)
    if held is None and hold["call_id"] != call.id:
        tx.write(_TAKE_OVER(**mine))
    return held


def _fingerprint(job: Job, call: Call) -> str:
    words = [jsontext.fingerprint(each, job.user) for each in dict.fromkeys(call.signatures)]
    if call.validated_signature:
        words.append(jsontext.fingerprint("validated", call.validated_signature, job.user))
    return " ".join([*words, _CONVERTED] if call.unvalidated_effects else words)


def _only_looks_alike(call: Call, hold: _Hold) -> bool:
    """Whether the hold is on a validator's value, which this call equals only before its own validation."""
    is_as_written = hold["key"] in (call.unvalidated_effects or ())
    return is_as_written and call.policy.once_by == "validators" and _CONVERTED in hold["fingerprint"]


def hold_again(tx: Transaction, call: Call) -> None:
    """Take the hold back for a call that succeeded after a person had said that it did not happen.

    Later calls get `duplicate_call`. One that has taken the hold since finds out before its next attempt.
    """
    mine = _hold(tx, call, fingerprint="")
    tx.write(_LOCK(**mine))
    tx.write(_TAKE_OVER(**mine))


def _hold(tx: Transaction, call: Call, fingerprint: str) -> _Hold:
    return {
        "key": call.effect,
        "call_id": call.id,
        "fingerprint": fingerprint,
        "expires_at": _expiry(tx, call),
    }


def _held_by_another(tx: Transaction, hold: _Hold, mine: _Hold) -> Held | None:
    if hold["call_id"] in (mine["call_id"], _NOBODY):
        return None
    holder = read_holder(tx, hold["call_id"])
    expired = hold["expires_at"] is not None and hold["expires_at"] <= tx.now
    if expired and (holder is None or holder.status in FINAL):
        return None
    in_common = set(hold["fingerprint"].split()) & set(mine["fingerprint"].split()) - {_CONVERTED}
    return Held(hold["call_id"], holder if in_common else None)


def read_holder(tx: Transaction, call_id: str) -> Holder | None:
    return tx.first(_HOLDER(id=call_id))


def keep(tx: Transaction, call: Call) -> None:
    lock(tx, [call])
    tx.write(_KEEP(keys=_keys(call), call_id=call.id, expires_at=_expiry(tx, call)))


def free(tx: Transaction, call: Call) -> None:
    lock(tx, [call])
    tx.write(_FREE(keys=_keys(call), call_id=call.id))


def _keys(call: Call) -> list[str]:
    assert call.effect
    return [call.effect, *(call.former_effects or ())]


def _expiry(tx: Transaction, call: Call) -> float | None:
    lifetime = call.policy.once_ttl
    return None if lifetime is None else tx.now + lifetime
