"""Parents and children whose transitions really run at once, or lose their follow-ups."""

from functools import partial

import pytest

from tests.store.rig import ACTION_TIMEOUT, ANN, DONE, TENANT, plan_for, reply
from tests.store.test_races import at_once, checked, in_turn, race
from toolq.core.errors import Refused
from toolq.store.calls import attempts, decisions
from toolq.store.jobs import steps, turns
from toolq.store.upkeep import deletion, pruning

ROUNDS = range(4)


def tree(rig, **fields):
    """A job, its two children and their four, which are claimed. Gives the top's id and those four."""
    top, *_ = rig.job_calling(("helper", 1), ("helper", 2), agents=True, **fields)
    for child in rig.claim():
        rig.complete(child, ("helper", 1), ("helper", 2))
    return top, rig.claim()


def storing(job, *calls):
    return steps.complete, job.id, job.claim, plan_for(job, reply(*calls))


def dying_after(transition, *arguments):
    def run(tx):
        transition(tx, *arguments)
        tx.work_after_commit.clear()

    return run


def still_open(rows):
    return [row["id"] for row in (*rows.jobs.values(), *rows.calls.values()) if not row["finished_at"]]


def test_a_cancel_leaves_nothing_running_while_children_end_or_begin(rig):
    for number in ROUNDS:
        top, leaves = tree(rig)
        stepping = [
            storing(job, *calls) for job, calls in zip(leaves, ([], [], [], [("plain", 1)]), strict=True)
        ]
        _, rows = race(rig, *in_turn(number, (turns.cancel, TENANT, top), *stepping))
        assert not still_open(rows)
        assert rows.jobs[top]["usage_counts"][0] == 3 * sum(
            j["steps"] for j in rows.jobs.values() if top in (j["id"], j["root_job_id"])
        )


def test_children_that_end_at_once_resume_each_parent_once(rig):
    top, leaves = tree(rig)
    race(rig, *map(storing, leaves))
    race(rig, *map(storing, rig.claim()))
    [resumed] = rig.claim()
    assert (resumed.id, resumed.usage.input_tokens) == (top, 3 * 9)


def test_children_that_spend_the_budget_at_once_end_the_tree(rig):
    top, leaves = tree(rig, budget=30)
    _, rows = race(rig, *(storing(job, ("plain", 1)) for job in leaves))
    assert rows.jobs[top]["error"]["code"] == "token_budget" and not still_open(rows)


def test_a_deletion_takes_the_whole_tree_or_none_of_it(rig):
    for number in ROUNDS:
        top, leaves = tree(rig, conversation="a")
        rig.run(dying_after(turns.cancel, TENANT, top))
        transitions = [(deletion.delete_conversation, TENANT, "a"), *map(storing, leaves)]
        at_once(rig.sweep, *in_turn(number, *(partial(rig.run, *each) for each in transitions)))
        if checked(rig).jobs:
            rig.run(deletion.delete_conversation, TENANT, "a")
        rows = checked(rig)
        assert not (rows.jobs or rows.conversations)


def test_an_approval_stops_every_clock_above_it_though_its_process_dies_at_the_commit(rig):
    top, [asking, *others] = tree(rig, timeout=ACTION_TIMEOUT / 3)
    for job in others:
        rig.complete(job)
    rig.run(dying_after(*storing(asking, ("wire", 1))))
    rig.sweep()
    rig.pass_time(ACTION_TIMEOUT / 2)
    rig.sweep()
    assert checked(rig).jobs[top]["status"] == "requires_action"
    [call_id] = [call["id"] for call in rig.snapshot().calls.values() if call["name"] == "wire"]
    rig.run(decisions.approve, TENANT, call_id, ANN)
    approved = checked(rig).jobs[top]
    assert (approved["status"], approved["deadline"]) == ("in_progress", None)
    assert rig.start(call_id, "wire") and checked(rig).jobs[top]["deadline"]


def test_a_tree_is_kept_while_a_call_in_it_runs_and_then_pruned_whole(rig):
    top, [sending, *_] = tree(rig, conversation="a")
    rig.complete(sending, ("send", 1))
    [call_id] = [call["id"] for call in rig.snapshot().calls.values() if call["name"] == "send"]
    token = rig.start(call_id, "send")
    rig.run(turns.cancel, TENANT, top)
    rig.pass_time(10)
    with pytest.raises(Refused, match=call_id):
        rig.run(deletion.delete_conversation, TENANT, "a")
    *_, tally = pruning.prune(rig.store, 0)
    assert (tally.jobs, tally.kept, len(checked(rig).jobs)) == (0, {"open_attempt": 1}, 7)

    rig.run(attempts.finish, call_id, token, DONE)
    for dry_run in (True, False):
        *_, tally = pruning.prune(rig.store, 0, dry_run=dry_run)
        assert (tally.jobs, tally.conversations, tally.calls) == (7, 7, 7)
    assert not checked(rig).jobs


def test_a_childs_webhooks_only_ask_for_action(rig):
    top, [asking, *others] = tree(rig, webhooks=True)
    rig.complete(asking, ("wire", 1))
    for job in others:
        rig.complete(job)
    rig.run(turns.cancel, TENANT, top)
    sent = sorted(
        (hook["job_id"] == top, hook["event"]["event"]) for hook in rig.snapshot().webhooks.values()
    )
    assert sent == [
        *[(False, "job.requires_action")] * 2,
        (False, "tool_call.awaiting_approval"),
        (True, "job.cancelled"),
        (True, "job.requires_action"),
    ]
