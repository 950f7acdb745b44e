"""A deploy may change a tool between a call's step and its attempt. The call follows the running code."""

from toolq.core.definition import Policy, ToolDefinition
from toolq.store.calls import effects
from toolq.store.engine.rows import Call
from toolq.store.engine.transaction import Transaction


def adopt(tx: Transaction, call: Call, served: ToolDefinition) -> None:
    """Give the call the policy of the worker that claims it. A safeguard stays if either version has it."""
    before, keys = call.policy, new_keys(tx, call, served)
    if (policy := served.policy.with_safeguards_of(before)) != before:
        call.update(options=policy.to_stored())
    if keys:
        effects.rename(call, keys)
    if _work_of_check(policy) != _work_of_check(before):
        call.update(checked=False)


def _work_of_check(policy: Policy) -> tuple[object, ...]:
    """The options on which a check's verdict depends."""
    return policy.check, policy.caps, policy.once_by, policy.effect


def new_keys(tx: Transaction, call: Call, served: ToolDefinition) -> list[str]:
    """The keys that the call's hold needs under the served version, or none if its present key stands."""
    keys = effects.keys_of(call.tenant, served, tx.large(call, "arguments"))
    # A key is outdated if the effect has since been renamed, or its values are now compared otherwise.
    is_outdated = served.policy.once_by == "arguments" and (
        call.effect in keys[1:] or call.policy.once_by != "arguments"
    )
    return keys if call.effect is None or is_outdated else []
