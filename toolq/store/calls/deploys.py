"""A deploy may change a tool between a call's step and its attempt.

The call follows the code that runs it, and has every safeguard of the versions that are live.
"""

from dataclasses import replace

from toolq.core.definition import Policy, ToolDefinition
from toolq.store.calls import effects
from toolq.store.engine.rows import Call
from toolq.store.engine.transaction import Transaction


def adopt(tx: Transaction, call: Call, served: ToolDefinition, offered: Policy | None) -> bool:
    """Give the call the policy of the worker that claims it. A safeguard stays if either version has it.

    `offered` merges the versions of all live workers. Returns False if the call must be left to one of
    them, which has a safeguard that the call still lacks. The call is not given that safeguard here, since
    this worker may not yet know that the other has gone.
    """
    if offered and served.policy.once_per is not None and _naming(served.policy) != _naming(offered):
        return False  # two versions that name an effect in different ways would not see each other's holds
    before, keys = call.policy, new_keys(tx, call, served, offered)
    policy = _with_former_effects(served, offered).policy.with_safeguards_of(before)
    if offered and call.checked and _work_of_check(before) == _work_of_check(offered):
        # The newest version's check stands, or two workers that take turns would repeat theirs for ever.
        caps, effect = before.caps or policy.caps, before.effect if policy.once_per is None else policy.effect
        policy = replace(policy, caps=caps, effect=effect, has_validators=before.has_validators)
    if policy != before:
        call.update(options=policy.to_stored())
        if policy.is_guarded and not before.is_guarded:
            call.update(**replace(served, policy=policy).signatures(tx.large(call, "arguments")))
    if keys:
        effects.rename(call, keys)
    if _work_of_check(policy) != _work_of_check(before):
        call.update(checked=False)
    return offered is None or policy.with_safeguards_of(offered) == policy


def _naming(policy: Policy) -> tuple[object, ...]:
    """The options on which the key of a hold depends."""
    return policy.once_per, policy.once_by, policy.effect


def _work_of_check(policy: Policy) -> tuple[object, ...]:
    """The options on which a check's verdict depends."""
    return policy.check, policy.caps, policy.once_by, policy.effect, policy.has_validators


def _with_former_effects(served: ToolDefinition, offered: Policy | None) -> ToolDefinition:
    """A worker's own definition does not say which other tools share its effect."""
    if offered is None:
        return served
    return replace(served, policy=replace(served.policy, former_effects=offered.former_effects))


def new_keys(tx: Transaction, call: Call, served: ToolDefinition, offered: Policy | None) -> list[str]:
    """The keys that the call's hold needs under the served version, or none if its present key stands."""
    keys = effects.keys_of(call.tenant, _with_former_effects(served, offered), tx.large(call, "arguments"))
    # A key is outdated if the effect has since been renamed, or its values are now compared otherwise.
    is_outdated = served.policy.once_by == "arguments" and (
        call.effect in keys[1:] or call.policy.once_by != "arguments"
    )
    return keys if call.effect is None or is_outdated else []
