"""The gate at which a call awaits people: what they are asked, who may answer, and when that is enough."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Double, select, text

from toolq.core.approval import FIRST_REQUEST, Approval, Terms
from toolq.core.decider import Decider
from toolq.core.errors import Refused
from toolq.core.statuses import CallStatus, WaitsFor
from toolq.core.values import folded
from toolq.database.sql import Arg, Now, Sql
from toolq.store import audit
from toolq.store.calls import lifecycle
from toolq.store.engine.locks import lock_call
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import calls
from toolq.store.engine.tables.call_tables import AWAITS_APPROVAL
from toolq.store.engine.transaction import Transaction
from toolq.store.engine.work import BATCH

TO_REMIND = Sql(
    select(calls.c.id)
    .where(text(AWAITS_APPROVAL), calls.c.published_at <= Now() - Arg("seconds", Double()))
    .order_by(calls.c.published_at)
    .limit(BATCH)
)


def passes(tx: Transaction, job: Job, call: Call, *, starting: bool) -> bool:
    if call.decision is not None or not (call.policy.approval or call.approval):
        return True
    call.update(approval=Approval.from_stored(call.approval).to_stored(), published_at=tx.now)
    lifecycle.detach_for_approval(tx, job, call)
    lifecycle.wait(tx, job, call, WaitsFor.APPROVAL, until=tx.now + job.action_timeout, webhook=True)
    return False


def require(call: Call, terms: Terms) -> None:
    """Have the call approved on these terms, unless it has been.

    The approvals of other terms stay, or a check and a cap would ask in turn for ever.
    """
    approval = Approval.from_stored(call.approval)
    if not approval.covers(terms):
        call.update(approval=replace(approval, terms=terms).to_stored(), decision=None)


def remind(tx: Transaction, call_id: str, seconds: float) -> None:
    if found := lock_call(tx, call_id):
        job, call = found
        if call.status == CallStatus.AWAITING_APPROVAL and (call.published_at or 0) <= tx.now - seconds:
            call.update(published_at=tx.now)
            lifecycle.note(tx, job, call, "still_waiting", webhook=True)


def require_approver(job: Job, terms: Terms, decider: Decider) -> None:
    """Only those who could approve a call may reject it, or anyone could block it."""
    if not terms.names_people:
        return
    if decider.person is None:
        message = (
            "This call must be decided by a known person. Use a key from `toolq keys create`, an OIDC token, "
            "or a key with the scope `vouch` that names the person in `by`."
        )
    elif terms.role is not None and terms.role not in decider.roles:
        message = f"This call must be decided by someone with the role `{terms.role}`."
    elif _is_same_person(decider.person, job.user):
        message = "This call must be decided by someone other than the `user` who asked for it."
    else:
        return
    raise Refused(403, "forbidden", message)


def has_seen(call: Call, approval_id: str | None) -> bool:
    """Whether an approval is meant for the arguments and the terms that the call has now."""
    approval = Approval.from_stored(call.approval)
    if approval_id not in (None, FIRST_REQUEST):
        return approval_id == approval.id_for(call.signature)
    return approval.is_first_request


def approves_again(call: Call, decider: Decider) -> bool:
    """Whether an approval with no `approval_id` counts for the edit that took back this person's last one.

    It does only if they have approved with no id before. A request that equals one of those may be a retry,
    which says nothing of the edit.
    """
    approval = Approval.from_stored(call.approval)
    notes = [by for person, by in approval.requests_without_id if _is_same_person(decider.person, person)]
    if approval.has_new_terms or not notes or decider.by in notes:
        return False
    return any(_is_same_person(decider.person, each) for each in approval.voided)


def note_request_without_id(call: Call, decider: Decider) -> None:
    approval = Approval.from_stored(call.approval)
    if (request := [decider.person, decider.by]) not in approval.requests_without_id:
        noted = replace(approval, requests_without_id=[*approval.requests_without_id, request])
        call.update(approval=noted.to_stored())


def is_counted(call: Call, decider: Decider) -> bool:
    approval = Approval.from_stored(call.approval)
    return any(_is_same_person(decider.person, each["person"]) for each in approval.given_for(approval.terms))


def count(tx: Transaction, call: Call, decider: Decider, decision: dict[str, Any]) -> None:
    """Add an approval of the call as it is now."""
    approval = Approval.from_stored(call.approval)
    given = [*approval.given, decision | {"terms": list(approval.terms)}]
    call.update(approval=replace(approval, given=given).to_stored())
    audit.record_call(tx, call, "call.approved", decider, reason=approval.terms.reason)


def _is_same_person(one: str | None, other: str | None) -> bool:
    """A second spelling of a name, such as an email address in capitals, must not make a second person."""
    return one is not None and other is not None and folded(one) == folded(other)
