"""The gate at which a call reserves its share of its tool's caps, or awaits approval for passing one."""

from decimal import Decimal

from toolq.core import jsontext
from toolq.core.approval import Approval, Terms
from toolq.core.cap import EXACT, LARGEST, Cap
from toolq.store.calls import effects, shares
from toolq.store.calls.gates import approval as approval_gate
from toolq.store.calls.shares import Share
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    if not call.policy.caps or (call.reserved_shares and call.attempts):
        return True
    caps = zip(map(Cap.from_stored, call.policy.caps), call.shares or (), strict=True)
    capped = [(cap, Share(*share)) for cap, share in caps]
    # A call with no amount may move any sum, so it fills its cap.
    wanted = {share.key: share._replace(amount=share.amount or str(cap.limit)) for cap, share in capped}
    if call.reserved_shares == [share.as_reserved for share in wanted.values()]:
        return True
    effects.lock(tx, [call])
    sums = shares.give_back(tx, call, and_read=wanted)
    call.update(reserved_shares=None)
    used = {key: EXACT.add(sums[key], shares.spent_earlier(tx, share)) for key, share in wanted.items()}
    approval = Approval.from_stored(call.approval)
    passed = {
        name: (cap, _reason(cap, share, used[share.key]))
        for cap, share in capped
        if share.amount is None or EXACT.add(used[share.key], Decimal(share.amount)) > cap.limit
        if not _is_approved(approval, call, name := jsontext.fingerprint(cap.to_stored(), share.as_reserved))
    }
    if not passed:
        shares.reserve(tx, call, wanted.values(), sums)
        return True

    role = next(cap.role for cap, _ in passed.values())
    reasons = {name: reason for name, (cap, reason) in passed.items() if cap.role == role}
    terms = Terms(" ".join(reasons.values()), role)
    call.update(cap_terms=(call.cap_terms or {}) | {name: list(terms) for name in reasons})
    approval_gate.require(call, terms)
    # A call that was approved on these very terms before does not wait, and has yet to reserve its share.
    return approval_gate.passes(tx, job, call, starting=starting) and passes(tx, job, call, starting=starting)


def _is_approved(approval: Approval, call: Call, name: str) -> bool:
    """Whether people let this amount pass this cap. The sum that they saw may have changed since."""
    terms = (call.cap_terms or {}).get(name)
    return terms is not None and approval.covers(Terms(*terms))


def _reason(cap: Cap, share: Share, used: Decimal) -> str:
    what = f"The sum of {cap.of}" if cap.of else "The number of calls"
    whose = f" for this {' and '.join(name.removeprefix('ctx.') for name in cap.per)}" if cap.per else ""
    own = f"gives no {cap.of}" if share.amount is None else f"adds {_figure(share.amount)}"
    return (
        f"{what}{whose} is capped at {_figure(cap.limit)} in {_span(cap.within)}. "
        f"It stands at {_figure(used)}, and this call {own}."
    )


def _figure(amount: object) -> str:
    exact = Decimal(str(amount))
    return f"{exact.normalize(EXACT):,f}{' or more' * (exact >= LARGEST)}"


def _span(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds % each[1] == 0), ("second", 1))
    return f"{seconds / size:g} {unit}{'' if seconds == size else 's'}"
