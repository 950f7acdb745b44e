"""The sums that caps bound, and each call's share of them.

A sum is kept as a running total, so using it costs the same however many calls it has. A share counts from
when it is reserved until one window after its call has ended, so a call that waited long is never missed.

A deploy that changes a cap's window or its tool's effect starts a new sum, and the old ones count too.
`recounts.py` fills the sums of a cap whose `of` or `per` has changed.
"""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

from sqlalchemy import delete, exists, or_, select, update

from toolq.core import jsontext
from toolq.core.cap import EXACT, Cap, SumName
from toolq.database.sql import Among, Arg, Now, Sql, arguments_for, insert_into, upsert
from toolq.store.engine.rows import Call
from toolq.store.engine.tables import cap_shares, cap_sums
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH
from toolq.store.fleet import versions


class Share(NamedTuple):
    key: str
    """A hash that names the sum."""
    amount: str | None
    """A decimal, or None if the call gave no number."""
    within: float
    earlier: Sequence[tuple[str, float]] = ()
    """The key and the window of each sum in which another version of the tool counted the same values."""

    @property
    def as_reserved(self) -> list[Any]:
        return [self.key, self.amount, self.within]


# The update changes nothing. It is there to lock and return a row that already exists.
_LOCK = upsert(
    cap_sums,
    on_conflict={"amount": cap_sums.c.amount},
    values={**arguments_for(cap_sums, "key"), "amount": "0"},
    returning=[cap_sums.c.amount],
)
_of_sum = cap_shares.c.key == Arg("key")
_own = (_of_sum, cap_shares.c.call_id == Arg("call_id"))
_removing = delete(cap_shares).returning(cap_shares.c.amount)
_REMOVE_EXPIRED = Sql(_removing.where(_of_sum, cap_shares.c.expires_at <= Now()))
_REMOVE_OWN = Sql(_removing.where(*_own))
_ADD = insert_into(cap_shares, "key", "call_id", "amount")
_ADD_EXPIRING = insert_into(cap_shares)
_OF_CALLS = Sql(select(cap_shares.c.call_id).where(_of_sum, Among(cap_shares.c.call_id, "ids")))
_SET_EXPIRY = Sql(
    update(cap_shares)
    .where(*_own, cap_shares.c.expires_at.is_(None))
    .values(arguments_for(cap_shares, "expires_at"))
)
_SET_SUM = upsert(cap_sums, on_conflict=arguments_for(cap_sums, "amount"))
_DROP_SUM = Sql(delete(cap_sums).where(cap_sums.c.key == Arg("key")))
_current = cap_shares.alias("present")
_ONLY_IN_EARLIER_SUM = Sql(
    select(cap_shares.c.call_id, cap_shares.c.amount).where(
        _of_sum,
        or_(cap_shares.c.expires_at.is_(None), cap_shares.c.expires_at > Arg("after")),
        ~exists().where(_current.c.key == Arg("present"), _current.c.call_id == cap_shares.c.call_id),
    )
)
WITH_EXPIRED_SHARES = Sql(
    select(cap_shares.c.key.label("id"))
    .where(cap_shares.c.expires_at < Now() - 60)
    .order_by(cap_shares.c.expires_at)
    .limit(BATCH)
)


def prefix_of(effect: str, name: SumName) -> str:
    """The keys of all sums that add up the same thing begin alike, so that a deploy can find them."""
    return jsontext.fingerprint(effect, name.of, name.per)[:12]


def key_of(tenant: str, effect: str, name: SumName, per: Any) -> str:
    return prefix_of(effect, name) + jsontext.fingerprint("cap", tenant, effect, tuple(name), per)


def of_values(tx: Transaction, call: Call, values: Sequence[tuple[Any, str | None]] | None) -> list[Share]:
    """Return the call's share of each cap, from the `per` values and amounts that a worker worked out."""
    effect, caps = call.policy.effect or call.name, list(map(Cap.from_stored, call.policy.caps or ()))
    names = [call.name, effect, *(call.policy.former_effects or ())]
    earlier = (
        versions.recent_sums(tx, names, other_than={(effect, cap.sum_name) for cap in caps}) if caps else ()
    )

    key = partial(key_of, call.tenant)

    def share(cap: Cap, per: Any, amount: str | None) -> Share:
        alike = [
            (key(other, name, per), name.within) for other, name in earlier if name[:2] == cap.sum_name[:2]
        ]
        return Share(key(effect, cap.sum_name, per), amount, cap.within, sorted(alike))

    return [share(cap, per, amount) for cap, (per, amount) in zip(caps, values or (), strict=True)]


def keys_of(stored: Iterable[Sequence[Any]]) -> list[str]:
    """The sums that are locked in order to count these shares."""
    shares = [Share(*each) for each in stored]
    return [key for share in shares for key in (share.key, *dict(share.earlier))]


def spent_earlier(tx: Transaction, share: Share) -> Decimal:
    """Add up the calls that only other versions of the tool have counted, and that are in both windows."""
    amounts: dict[str, Decimal] = {}
    for key, within in share.earlier:
        if read_sum(tx, key):
            after = tx.now + max(0, within - share.within)
            found = tx.rows(_ONLY_IN_EARLIER_SUM(key=key, present=share.key, after=after))
            amounts |= {row["call_id"]: Decimal(row["amount"]) for row in found}
    return reduce(EXACT.add, amounts.values(), Decimal(0))


def read_sum(tx: Transaction, key: str, without: Call | None = None) -> Decimal:
    """Lock a sum and return it, less the shares that have left the window, and less that of `without`."""
    own = [_REMOVE_OWN(key=key, call_id=without.id)] if without else []
    found = tx.read(_LOCK(key=key), _REMOVE_EXPIRED(key=key), *own)
    stored, *removed = (Decimal(row["amount"]) for rows in found for row in rows)
    total = reduce(EXACT.subtract, removed, stored)
    if total != stored or not total:
        tx.write(_SET_SUM(key=key, amount=str(total)) if total else _DROP_SUM(key=key))
    return total


def reserve(tx: Transaction, call: Call, shares: Iterable[Share], sums: Mapping[str, Decimal]) -> None:
    """Add the call's shares to their `sums`, which this transaction has locked and read without them."""
    call.update(reserved_shares=[share.as_reserved for share in shares])
    for key, amount, _ in call.reserved_shares or ():
        if Decimal(amount):
            tx.write(_SET_SUM(key=key, amount=str(EXACT.add(sums[key], Decimal(amount)))))
            tx.write(_ADD(key=key, call_id=call.id, amount=amount))


def add_earlier_calls(tx: Transaction, key: str, parts: Mapping[str, tuple[Decimal, float]]) -> None:
    """Add calls that another cap let through. `parts` has each one's amount and expiry, by its id."""
    total = read_sum(tx, key)
    counted = {row["call_id"] for row in tx.rows(_OF_CALLS(key=key, ids=list(parts)))}
    for call_id, (amount, expires_at) in parts.items():
        if amount and call_id not in counted:
            total = EXACT.add(total, amount)
            tx.write(_ADD_EXPIRING(key=key, call_id=call_id, amount=f"{amount:f}", expires_at=expires_at))
    if total:
        tx.write(_SET_SUM(key=key, amount=str(total)))


def keep(tx: Transaction, call: Call) -> None:
    """Start the window of a call that may have acted."""
    for key, _, within in call.reserved_shares or ():
        tx.write(_SET_EXPIRY(key=key, call_id=call.id, expires_at=tx.now + within))


def give_back(tx: Transaction, call: Call, and_read: Iterable[str] = ()) -> dict[str, Decimal]:
    """Take the call's shares out of their sums. Returns those sums, and the others that `and_read` names."""
    own = [key for key, *_ in call.reserved_shares or ()]
    return {key: read_sum(tx, key, call if key in own else None) for key in dict.fromkeys([*own, *and_read])}


def count_again(tx: Transaction, call: Call) -> None:
    """Count a call's shares again, because it turned out to have acted after they were given back."""
    reserve(tx, call, (Share(*share) for share in call.reserved_shares or ()), give_back(tx, call))
    keep(tx, call)
