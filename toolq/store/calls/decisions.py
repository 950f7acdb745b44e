"""What people and clients say of a call. The first decision wins, and saying the same again is no error."""

from dataclasses import replace
from typing import Any

from toolq.core import jsontext
from toolq.core.approval import FIRST_REQUEST, Approval
from toolq.core.codes import Code
from toolq.core.decider import Decider
from toolq.core.definition import ToolDefinition
from toolq.core.errors import Refused, not_found
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.core.route import Route
from toolq.core.statuses import CallStatus
from toolq.store import audit
from toolq.store.calls import cache, gates, lifecycle
from toolq.store.calls.gates import approval as approval_gate
from toolq.store.conversations import files
from toolq.store.engine.locks import lock_call
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.transaction import Transaction


def approve(
    tx: Transaction,
    tenant: str,
    call_id: str,
    decider: Decider,
    tool: ToolDefinition | None = None,
    edited: dict[str, Any] | None = None,
    seen: str | None = None,
) -> None:
    """Count an approval, and send the call on once it has enough.

    `tool` is as it is offered now. `edited` needs it, and must be valid for it. `seen` is the `approval_id`
    that the person was shown. With none, the approval is for what the call asked first.
    """
    job, call = _lock_own(tx, tenant, call_id, "is_paused", "arguments")
    approval, arguments = Approval.from_stored(call.approval), tx.large(call, "arguments")
    approval_gate.require_approver(job, approval.terms, decider)
    is_edit = edited is not None and jsontext.fingerprint(edited) != jsontext.fingerprint(arguments)
    is_as_seen = approval_gate.has_seen(call, seen)
    if edited is not None and not is_edit:
        # An edit that is sent again must not approve a reason that the edit itself has since brought up.
        is_resent = approval.editor == decider.to_stored() and not is_as_seen
        if is_resent or (call.is_approved and call.duplicate_of is None):
            return
    decision = _record(tx, "approve", edited if is_edit else None, decider)
    if _unless_decided(tx, call, CallStatus.AWAITING_APPROVAL, decision) is None:
        return
    approves_again = False
    if seen is None and not is_edit:
        approves_again = approval_gate.approves_again(call, decider)
        approval_gate.note_request_without_id(call, decider)
    if not is_edit and approval_gate.is_counted(call, decider):
        return
    # Someone who has approved the call already has no cause to do so again, except that they saw the edit.
    if not (is_as_seen or approves_again):
        raise _changed(call, seen)
    if is_edit:
        assert tool is not None and edited is not None
        _edit(call, decider, tool, arguments, edited)
    approval_gate.count(tx, call, decider, decision)

    approval = Approval.from_stored(call.approval)
    if not approval.covers(approval.terms):
        # After an edit the others have to approve again, so they are told again.
        lifecycle.note(tx, job, call, "awaiting_approval" if is_edit else "approved", webhook=is_edit)
        return
    if approval.original_arguments is not None:
        decision |= {"original_arguments": approval.original_arguments}
        decision |= {"arguments": tx.large(call, "arguments")}
    if tool and (tool.policy.check, tool.policy.caps) != (call.policy.check, call.policy.caps):
        # Days may have passed, and a deploy that took the check away has left nobody who could run it.
        call.update(options=replace(call.policy, check=tool.policy.check, caps=tool.policy.caps).to_stored())
    call.update(decision=decision, checked=False)
    gates.dispatch(tx, job, call)


def _changed(call: Call, seen: str | None) -> Refused:
    if seen in (None, FIRST_REQUEST):
        since = f"it first asked. Read it again (`toolq calls {call.id}`), and approve with its `approval_id`"
    else:
        since = "you saw it. Read it again, then decide"
    return Refused(409, "call_changed", f"The call's arguments or reason have changed since {since}.")


def _edit(
    call: Call, editor: Decider, tool: ToolDefinition, arguments: dict[str, Any], edited: dict[str, Any]
) -> None:
    """Replace the call's arguments. Nobody has approved the new ones, so the count starts again."""
    before, after = tool.with_defaults(arguments), tool.with_defaults(edited)
    for name in call.policy.once_per or ():
        if jsontext.fingerprint(before.get(name)) != jsontext.fingerprint(after.get(name)):
            message = (
                f"arguments.{name} names the call's effect and cannot be edited. Reject the call instead."
            )
            raise Refused(422, "invalid_request", message)
    approval = Approval.from_stored(call.approval)
    original = arguments if approval.original_arguments is None else approval.original_arguments
    is_undone = jsontext.fingerprint(original) == jsontext.fingerprint(edited)
    voided = [each["person"] for each in approval.given_for(approval.terms)]
    approval = replace(
        approval,
        given=[],
        original_arguments=None if is_undone else original,
        editor=editor.to_stored(),
        voided=voided,
    )
    call.update(arguments=edited, approval=approval.to_stored())
    call.update(**tool.signatures(edited))


def reject(tx: Transaction, tenant: str, call_id: str, decider: Decider, reason: str | None) -> None:
    job, call = _lock_own(tx, tenant, call_id, "is_paused")
    approval = Approval.from_stored(call.approval)
    approval_gate.require_approver(job, approval.terms, decider)
    if decision := _unless_decided(
        tx, call, CallStatus.AWAITING_APPROVAL, _record(tx, "reject", reason, decider)
    ):
        call.update(decision=decision | {"reason": reason, "original_arguments": approval.original_arguments})
        audit.record_call(tx, call, "call.rejected", decider, reason=reason or approval.terms.reason)
        message = f"A person rejected this call{f': {reason}' if reason else '.'}"
        lifecycle.end(tx, job, call, Failure(Code.REJECTED, message))


class StillRunning(Exception):
    """A result came before its tool deferred. It may be given again, for this attempt alone."""

    def __init__(self, attempt: int) -> None:
        self.attempt = attempt


def give_result(
    tx: Transaction, tenant: str, call_id: str, decider: Decider, outcome: Outcome, attempt: int | None = None
) -> None:
    """Store the outcome of a client's call, or of a worker's call whose tool has deferred."""
    job, call = _lock_own(tx, tenant, call_id)
    if attempt not in (None, len(call.attempts)):
        raise Refused(409, "not_awaiting", "The attempt that was running when this came did not defer.")
    if call.status == CallStatus.IN_PROGRESS and call.attempt_is_open:
        raise StillRunning(len(call.attempts))
    field = "decision" if call.route == Route.CLIENT else "callback"
    given = _unless_decided(
        tx, call, CallStatus.AWAITING_RESULT, _record(tx, "result", _content(outcome), decider), field
    )
    if given is None:
        return
    call.assign(**{field: given})
    if call.attempts and isinstance(outcome, Failure):
        # An error from whoever took the work on says, as a `ToolError` does, that it was not done.
        call.update(attempts=[*call.attempts[:-1], call.attempts[-1] | {"effect": Effect.NONE}])
    elif call.policy.cache_ttl:
        cache.put(tx, job, call, call.policy.cache_ttl)
    _end(tx, job, call, outcome)


def resolve(tx: Transaction, tenant: str, call_id: str, decider: Decider, outcome: Outcome) -> None:
    """Settle an unknown outcome. An answer that is already in the history stays as it was told."""
    job, call = _lock_own(tx, tenant, call_id)
    resolution = _record(tx, "resolve", _content(outcome), decider)
    if _repeats(call.resolution, resolution):
        return
    if not call.resolvable:
        holder = f" Resolve {call.duplicate_of}, which holds its effect." if call.duplicate_of else ""
        raise Refused(
            409, "not_resolvable", f"The call is {call.status}, with no unknown outcome of its own.{holder}"
        )
    if call.worker:
        raise Refused(
            409, "not_resolvable", "Its attempt is still being stopped. Try again in a few seconds."
        )
    call.update(resolution=resolution)
    audit.record_call(tx, call, "call.resolved", decider, outcome=lifecycle.code_of(outcome))
    _end(tx, job, call, outcome)


def _end(tx: Transaction, job: Job, call: Call, outcome: Outcome) -> None:
    if isinstance(outcome, Success) and outcome.unstored:
        files.add_returned(tx, job.id, outcome.unstored)
    lifecycle.end(tx, job, call, outcome)


def _lock_own(tx: Transaction, tenant: str, call_id: str, *large: str) -> tuple[Job, Call]:
    found = lock_call(tx, call_id, of_call=large)
    if found is None or found[1].tenant != tenant:
        raise not_found("tool call", call_id)
    return found


def _unless_decided(
    tx: Transaction, call: Call, status: CallStatus, decision: dict[str, Any], field: str = "decision"
) -> dict[str, Any] | None:
    """Return the decision to store in that field, or None if the same one is already there."""
    if call.duplicate_of is None and _repeats(getattr(call, field), decision):
        return None
    # An expiry that the sweeper has not yet stored counts, so that its timing decides nothing.
    overdue = call.status == status and (call.due_at or 0) <= tx.now
    if overdue and status == CallStatus.AWAITING_APPROVAL:
        overdue = not tx.large(call, "is_paused")  # no approval expires during a pause
    if overdue or (call.error and call.error["code"] == Code.EXPIRED):
        raise Refused(409, "expired", "The call has expired: its job's `action_timeout` is past.")
    if call.status != status:
        raise Refused(409, "not_awaiting", f"The call is {call.status}, not {status}.")
    return decision


def _record(tx: Transaction, action: str, content: Any, decider: Decider) -> dict[str, Any]:
    digest = jsontext.fingerprint(action, content)
    return {"action": action, **decider.to_stored(), "at": tx.now, "digest": digest}


def _repeats(earlier: dict[str, Any] | None, decision: dict[str, Any]) -> bool:
    if earlier and earlier["digest"] != decision["digest"]:
        message = (
            f"The call was already decided otherwise: `{earlier['action']}`, by {earlier['by'] or 'someone'}."
        )
        raise Refused(409, "already_decided", message)
    return earlier is not None


def _content(outcome: Outcome) -> Any:
    return (
        ["result", outcome.value]
        if isinstance(outcome, Success)
        else ["error", outcome.code, outcome.message]
    )
