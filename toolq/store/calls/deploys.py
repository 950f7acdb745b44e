"""A deploy may change a tool between a call's step and its attempt.

The call follows the code that runs it, and has every safeguard of the versions that are live.
"""

from dataclasses import replace

from toolq.core.cap import Cap
from toolq.core.definition import Policy, ToolDefinition
from toolq.store.calls import effects
from toolq.store.calls.gates import check
from toolq.store.engine.rows import Call
from toolq.store.engine.transaction import Transaction
from toolq.store.fleet import versions


def adopt(tx: Transaction, call: Call, served: ToolDefinition, offered: Policy | None) -> bool:
    """Give the call the policy of the worker that claims it. A safeguard stays if either version has it.

    `offered` merges the versions of all live workers. Returns False if the call must be left to one of
    them, which has a safeguard that the call still lacks. The call is not given that safeguard here, since
    this worker may not yet know that the other has gone.
    """
    if offered and not _counts_alike(served.policy, offered):
        return False
    before, keys = call.policy, new_keys(tx, call, served, offered)
    policy = _policy_for(tx, call, served, offered)
    if policy != before:
        call.update(options=policy.to_stored(), checked=_stays_checked(call, policy))
    if policy.is_guarded and not before.is_guarded:
        call.update(**replace(served, policy=policy).signatures(tx.large(call, "arguments")))
    if keys:
        effects.rename(call, keys)
    return offered is None or policy.with_safeguards_of(offered) == policy


def leave(call: Call) -> None:
    """Leave the call to another worker. The sweeper publishes it again, and knows that it was not lost."""
    call.update(was_left=True)


def _counts_alike(served: Policy, offered: Policy) -> bool:
    """Two versions that name an effect or a sum in different ways would not see each other's calls."""
    if served.once_per is not None and _naming(served) != _naming(offered):
        return False
    return not served.caps or served.caps == offered.caps or _sums(served) >= _sums(offered)


def _policy_for(tx: Transaction, call: Call, served: ToolDefinition, offered: Policy | None) -> Policy:
    before = call.policy
    policy = _with_former_effects(served, offered).policy.with_safeguards_of(before)
    if offered and _stays_checked(call, offered):
        # The newest version's check stands, or two workers that take turns would repeat theirs for ever.
        caps, effect = before.caps or policy.caps, before.effect if policy.once_per is None else policy.effect
        policy = replace(policy, caps=caps, effect=effect, has_validators=before.has_validators)
    is_stuck = not (_stays_checked(call, policy) or check.can_run(served.policy, policy))
    if is_stuck and versions.has_replaced_all_others(tx, served):
        # A deploy has taken the check or the caps away, so the call goes on as a new one would.
        policy = replace(policy, check=served.policy.check, caps=served.policy.caps)
    return policy


def _stays_checked(call: Call, policy: Policy) -> bool:
    return call.checked and _work_of_check(call.policy) == _work_of_check(policy)


def _naming(policy: Policy) -> tuple[object, ...]:
    """The options on which the key of a hold depends."""
    return policy.once_per, policy.once_by, policy.effect


def _sums(policy: Policy) -> set[tuple[object, ...]]:
    return {Cap.from_stored(cap).sum_name[:2] for cap in policy.caps or ()}


def _work_of_check(policy: Policy) -> tuple[object, ...]:
    """The options on which a check's verdict depends."""
    derived_from = None if policy.once_by == "arguments" else policy.once_per
    return policy.check, policy.caps, policy.once_by, derived_from, policy.effect, policy.has_validators


def _with_former_effects(served: ToolDefinition, offered: Policy | None) -> ToolDefinition:
    """A worker's own definition does not say which other tools share its effect."""
    if offered is None:
        return served
    return replace(served, policy=replace(served.policy, former_effects=offered.former_effects))


def new_keys(tx: Transaction, call: Call, served: ToolDefinition, offered: Policy | None) -> list[str]:
    """The keys that the call's hold needs under the served version, or none if its present key stands."""
    keys = effects.keys_of(call.tenant, _with_former_effects(served, offered), tx.large(call, "arguments"))
    # Where a worker works out the effect's value, the call's check brings its keys up to date.
    is_outdated = served.policy.once_by == "arguments" and call.effect not in keys[:1]
    return keys if call.effect is None or is_outdated else []
