"""Who may approve a call, what an approval covers, and what the audit log keeps of it."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.store.rig import ACTION_TIMEOUT, ANN, BOB, CRASH, CY, DONE, LIFETIME, TENANT, TOOLS
from tests.store.test_races import ROUNDS, checked, in_turn, race
from toolq.core.approval import FIRST_REQUEST, Approval
from toolq.core.decider import Decider
from toolq.core.errors import Refused
from toolq.core.outcome import NeedsApproval
from toolq.store import audit
from toolq.store.calls import attempts, decisions
from toolq.store.calls.gates import approval
from toolq.store.fleet import registry
from toolq.store.jobs import turns
from toolq.store.upkeep import deletion, erasure, pruning

MANAGER = NeedsApproval("Needs the manager.")
TWO_FROM_FINANCE = NeedsApproval("Needs two people.", role="finance", approvals=2)


def asking(rig, verdict, order=1, **fields):
    _, call_id = rig.job_calling(("credit", order, 600), **fields)
    rig.work(call_id, "credit", verdict)
    return call_id


def approve(rig, call_id, decider, amount=None, seen=None):
    edited = amount and rig.call(call_id)["arguments"] | {"amount": amount}
    rig.run(decisions.approve, TENANT, call_id, decider, TOOLS["credit"], edited, seen)
    return checked(rig).calls[call_id]["status"]


def approval_id(rig, call_id):
    call = rig.call(call_id)
    return Approval.from_stored(call["approval"]).id_for(call["signature"])


def entries(rig, tenant=TENANT, **filters):
    return audit.page(rig.store, tenant, filters, None, 100)[::-1]


def hooks_of(rig, call_id):
    events = [hook["event"] for hook in rig.snapshot().webhooks.values()]
    return [event["event"] for event in events if event.get("call_id") == call_id]


def test_another_reason_needs_another_approval_and_a_resent_edit_is_none(rig):
    call_id = asking(rig, MANAGER, webhooks=True)
    shown = approval_id(rig, call_id)
    assert approve(rig, call_id, ANN, 60_000) == "queued"
    rig.work(call_id, "credit", director := NeedsApproval("Needs the director."))
    assert (
        approve(rig, call_id, ANN, 60_000) == approve(rig, call_id, ANN, 60_000, shown) == "awaiting_approval"
    )
    with pytest.raises(Refused, match="changed since you saw it"):
        approve(rig, call_id, BOB, seen=shown)
    assert approve(rig, call_id, BOB, seen=approval_id(rig, call_id)) == "queued"
    rig.work(call_id, "credit", director)
    rig.work(call_id, "credit")
    call = rig.call(call_id)
    assert call["decision"]["original_arguments"]["amount"] == 600 and "60000" in call["answer"]
    assert hooks_of(rig, call_id) == ["tool_call.awaiting_approval"] * 2


def refused(rig, call_id, decider, amount=None, seen=None):
    before = rig.snapshot()
    with pytest.raises(Refused) as refusal:
        approve(rig, call_id, decider, amount, seen)
    return refusal.value.code == "call_changed" and rig.snapshot() == before


@pytest.mark.parametrize("seen", [None, FIRST_REQUEST])
@pytest.mark.parametrize("amount", [None, 60_000])
def test_an_approval_by_the_calls_id_alone_does_not_count_for_a_later_reason(rig, amount, seen):
    call_id = asking(rig, MANAGER)
    assert approve(rig, call_id, ANN, amount, seen) == "queued"
    rig.work(call_id, "credit", NeedsApproval("Needs the director."))
    assert refused(rig, call_id, ANN, seen=seen) and refused(rig, call_id, BOB, seen=seen)
    assert refused(rig, call_id, BOB, 60_000, seen)
    assert approve(rig, call_id, ANN, seen=approval_id(rig, call_id)) == "queued"


def test_an_approval_by_the_calls_id_alone_does_not_count_for_anothers_edit(rig):
    call_id = asking(rig, TWO_FROM_FINANCE)
    approve(rig, call_id, ANN, 500)
    approve(rig, call_id, BOB, 60_000, approval_id(rig, call_id))
    assert refused(rig, call_id, CY) and refused(rig, call_id, ANN, 500)
    assert refused(rig, call_id, ANN, seen=FIRST_REQUEST)
    approve(rig, call_id, BOB, 90_000, approval_id(rig, call_id))
    assert refused(rig, call_id, ANN)


def test_an_approval_that_is_sent_again_does_not_count_for_anothers_edit(rig):
    call_id = asking(rig, NeedsApproval("Needs three people.", approvals=3))
    requests = [ANN, replace(ANN, by="from my phone")]
    for request in requests:
        approve(rig, call_id, request)
    approve(rig, call_id, CY, seen=approval_id(rig, call_id))
    approve(rig, call_id, BOB, 60_000)
    assert all(refused(rig, call_id, request) for request in (*requests, CY))

    approve(rig, call_id, new_request := replace(ANN, by="after the edit"))
    assert [each["person"] for each in rig.call(call_id)["approval"]["given"]] == ["bob", "ann"]
    approve(rig, call_id, BOB, 90_000, approval_id(rig, call_id))
    assert refused(rig, call_id, new_request)


def test_a_reason_that_comes_back_is_still_approved(rig):
    call_id = asking(rig, MANAGER)
    for verdict in (NeedsApproval("Needs the director."), MANAGER):
        approve(rig, call_id, ANN, seen=approval_id(rig, call_id))
        rig.work(call_id, "credit", verdict)
    assert checked(rig).calls[call_id]["waits_for"] == "worker"


@pytest.mark.parametrize(
    "outsider",
    [Decider("dee", "dee"), Decider("acme (key 1)", None, ANN.roles, "bob"), replace(CY, person=" CY")],
    ids=["no role", "no person", "the requester"],
)
def test_nobody_else_can_approve_or_reject(rig, outsider):
    call_id = asking(rig, TWO_FROM_FINANCE, user="cy")
    before = rig.snapshot()
    for decision in ((decisions.approve,), (decisions.reject, "No.")):
        with pytest.raises(Refused) as refusal:
            rig.run(decision[0], TENANT, call_id, outsider, *decision[1:])
        assert refusal.value.status == 403
    assert rig.snapshot() == before


def test_a_person_counts_once_and_an_edit_starts_the_count_again(rig):
    call_id = asking(rig, TWO_FROM_FINANCE, webhooks=True)
    for decider, amount in (
        (ANN, None),
        (replace(ANN, key="slack", by="bob"), None),
        (BOB, 700),
        (BOB, None),
    ):
        assert approve(rig, call_id, decider, amount) == "awaiting_approval"
    shown = approval_id(rig, call_id)
    assert approve(rig, call_id, ANN, seen=shown) == approve(rig, call_id, BOB, 700) == "queued"
    rig.work(call_id, "credit", TWO_FROM_FINANCE)
    started = rig.run(attempts.start, call_id, TOOLS["credit"], "worker", "token")
    assert [each["person"] for each in started.context.approvals] == ["bob", "ann"]
    assert [(e["person"], e["arguments"]["amount"], e["reason"]) for e in entries(rig)] == [
        (person, amount, "Needs two people.") for person, amount in (("ann", 600), ("bob", 700), ("ann", 700))
    ]
    assert hooks_of(rig, call_id) == ["tool_call.awaiting_approval"] * 2


def test_one_rejection_ends_it(rig):
    call_id = asking(rig, TWO_FROM_FINANCE)
    approve(rig, call_id, ANN)
    rig.run(decisions.reject, TENANT, call_id, BOB, "Wrong account.")
    assert [(e["kind"], e["person"], e["reason"], e["outcome"]) for e in entries(rig)[1:]] == [
        ("call.rejected", "bob", "Wrong account.", None),
        ("call.ended", None, None, "rejected"),
    ]


def test_racing_approvals_count_each_person_once_and_only_for_the_arguments_that_run(rig):
    for order in ROUNDS:
        call_id = asking(rig, TWO_FROM_FINANCE, order)
        race(rig, *[(decisions.approve, TENANT, call_id, ANN)] * 4)
        assert rig.call(call_id)["status"] == "awaiting_approval"
        seen, edit = approval_id(rig, call_id), {"order": order, "amount": 9}
        results, rows = race(
            rig,
            *in_turn(
                order,
                (decisions.approve, TENANT, call_id, BOB, TOOLS["credit"], None, seen),
                (decisions.approve, TENANT, call_id, CY, TOOLS["credit"], edit, seen),
            ),
        )
        call = rows.calls[call_id]
        people = [each["person"] for each in call["approval"]["given"]]
        assert (call["status"], call["arguments"]["amount"], people, set(results) - {None}) in [
            ("queued", 600, ["ann", "bob"], {"already_decided"}),
            ("awaiting_approval", 9, ["cy"], {"call_changed"}),
        ]


def test_each_call_that_awaits_a_person_sends_a_webhook_whatever_its_job_is_doing(rig):
    _, _, late = rig.job_calling(("ask", 1), ("credit", 1), webhooks=True)
    rig.work(late, "credit", MANAGER)
    rig.job_calling(("helper", 1), agents=True, webhooks=True)
    [child] = rig.claim()
    rig.complete(child, ("wire", 1))
    [below] = [call["id"] for call in rig.snapshot().calls.values() if call["job_id"] == child.id]
    assert hooks_of(rig, late) == hooks_of(rig, below) == ["tool_call.awaiting_approval"]


def test_a_call_that_still_waits_is_told_of_once_in_each_period(rig):
    call_id = asking(rig, MANAGER, webhooks=True)
    for seconds, reminders in ((900, 0), (200, 1), (900, 1), (200, 2)):
        rig.pass_time(seconds)
        for call in rig.store.rows(approval.TO_REMIND(seconds=1000)) * 2:  # as two sweepers would
            rig.run(approval.remind, call["id"], 1000)
        assert hooks_of(rig, call_id).count("tool_call.still_waiting") == reminders


@pytest.mark.parametrize("action_timeout", [ACTION_TIMEOUT, 3 * LIFETIME])
def test_an_approved_call_waits_for_a_worker_for_its_action_timeout(rig, monkeypatch, action_timeout):
    monkeypatch.setattr("tests.store.rig.ACTION_TIMEOUT", action_timeout)
    rig.run(registry.beat, "witness", "loop", 1000)
    job_id, call_id = rig.job_calling(("wire", 1), timeout=100)
    rig.run(decisions.approve, TENANT, call_id, ANN)
    for seconds, status in ((action_timeout - 100, "queued"), (200, "failed")):
        rig.pass_time(seconds)
        rig.sweep()
        rows = checked(rig)
        assert (rows.calls[call_id]["status"], rows.jobs[job_id]["status"]) == (status, "in_progress")


def test_the_log_has_each_guarded_calls_end_and_its_settlement_and_no_other_calls(rig):
    _, plain, unknown, holder, duplicate = rig.job_calling(("plain", 1), ("send", 1), *[("refund", 1)] * 2)
    for call_id, name, outcome in (
        (plain, "plain", DONE),
        (unknown, "send", CRASH),
        (holder, "refund", DONE),
    ):
        rig.work(call_id, name, outcome)
    rig.run(decisions.resolve, TENANT, unknown, ANN, DONE)
    assert [(e["call_id"], e["kind"], e["key"], e["outcome"]) for e in entries(rig)] == [
        (unknown, "call.ended", None, "outcome_unknown"),
        (holder, "call.ended", None, "completed"),
        (duplicate, "call.ended", None, "duplicate"),
        (unknown, "call.resolved", "ann", "completed"),
    ]
    assert entries(rig, "other") == []


def test_the_log_is_filtered_and_paged(rig):
    for order, (user, decider) in enumerate([("u" * 5000, ANN), ("u" * 4999, BOB), ("\0", BOB)]):
        call_id = asking(rig, MANAGER, order, user=user, agent="clerk", agent_version=f"v{order}")
        rig.run(decisions.reject, TENANT, call_id, decider, None)
    every = entries(rig)
    for filters, wanted in [
        ({"user": "u" * 5000}, every[:2]),
        ({"user": "\0", "kind": "call.ended"}, every[5:]),
        ({"person": "bob", "tool": "credit"}, every[2::2]),
        ({"agent_version": "v1"}, every[2:4]),
        ({"call_id": call_id, "person": "ann"}, []),
        ({"since": every[2]["at"], "until": every[4]["at"]}, every[2:4]),
    ]:
        assert entries(rig, **filters) == wanted
    assert audit.page(rig.store, TENANT, {}, every[3]["id"], 2) == [every[2], every[1]]


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("whole_user", [False, True])
def test_deleting_content_blanks_its_entries_and_only_their_own_age_removes_them(rig, pruned, whole_user):
    job_id, _ = rig.job_calling(("helper", 1), agents=True, conversation="chat", user="ada")
    [child] = rig.claim()
    rig.complete(child, ("wire", 1))
    other, _ = rig.job_calling(("wire", 2), user="eve")
    for each in (job_id, other):
        rig.run(turns.cancel, TENANT, each)
    if pruned:
        rig.pass_time(100)
        list(pruning.prune(rig.store, 1))
        assert not rig.snapshot().jobs
    if whole_user:
        list(erasure.erase_user(rig.store, TENANT, "ada", BOB))
    else:
        rig.run(deletion.delete_conversation, TENANT, "chat")
    assert [(e["tool"], e["user"], e["arguments"]) for e in entries(rig, kind="call.ended")] == [
        ("wire", None, None),
        ("wire", "eve", {"order": 2}),
    ]
    assert Counter((e["person"], e["user"]) for e in entries(rig, kind="user.erased")) == Counter(
        {("bob", None): whole_user}
    )
    assert sum(audit.remove_older(rig.store, 3600)) == 0
    assert sum(audit.remove_older(rig.store, -1, dry_run=True)) == len(entries(rig)) == 2 + whole_user
    assert sum(audit.remove_older(rig.store, -1)) == 2 + whole_user and entries(rig) == []
