"""What changes after a call has begun its way: a cancel, a deploy, a pause, or an equal call's outcome."""

from dataclasses import replace

import pytest

from tests.harness import unique
from tests.store.rig import (
    ANN,
    BACKOFF,
    CRASH,
    DONE,
    LEASE,
    LIFETIME,
    OFFER,
    TENANT,
    TOOL_ERROR,
    TOOLS,
    WORKER_LOST,
    submission_of,
)
from tests.store.test_approvals import entries
from tests.store.test_controls import passing, pause
from tests.store.test_races import checked, code_of
from toolq.core.errors import Refused
from toolq.core.outcome import Failure, Stage, Success
from toolq.store.calls import attempts, decisions, pauses
from toolq.store.fleet import registry
from toolq.store.jobs import cancelled_calls, committed, submission, turns

BUSY = Failure("busy", "The bank is busy.", retry=True)
CAPS = TOOLS["transfer"].policy.caps


@pytest.fixture
def deploy(monkeypatch):
    """Changes a tool's options, for the loops and the workers."""

    def change(name, **options):
        tool = replace(TOOLS[name], policy=replace(TOOLS[name].policy, **options))
        monkeypatch.setitem(OFFER.workers, name, tool)
        return tool

    return change


@pytest.mark.parametrize("failure", [BUSY, replace(CRASH, own_retry=True)], ids=["refused", "own retry"])
@pytest.mark.parametrize("detached", [False, True])
def test_a_call_that_was_left_to_finish_after_a_cancel_gets_no_further_attempt(rig, detached, failure):
    job_id, call_id = rig.job_calling(("pay", 1), detach_after=100 if detached else None)
    rig.run(decisions.approve, TENANT, call_id, ANN)
    token = rig.start(call_id, "pay")
    rig.run(cancelled_calls.cancel if detached else turns.cancel, TENANT, call_id if detached else job_id)
    rig.run(attempts.finish, call_id, token, failure)
    rig.pass_time(BACKOFF)
    rig.sweep()
    assert rig.start(call_id, "pay") is None
    assert code_of(checked(rig).calls[call_id]) == ("busy" if failure is BUSY else "outcome_unknown")


def test_cancelling_a_scheduled_call_cancels_its_repeats_in_the_conversation(rig, deploy, monkeypatch):
    deploy("refund", run_at="due")
    monkeypatch.setattr("toolq.store.calls.gates.due.due_time", lambda name, arguments, now: now + 1000)
    _, first, repeat = rig.job_calling(("refund", 1), ("refund", 1))
    _, of_another = rig.job_calling(("refund", 1))
    rig.run(cancelled_calls.cancel, TENANT, first)
    assert (rig.call(repeat)["status"], rig.call(of_another)["waits_for"]) == ("cancelled", "scheduled")


def test_a_check_that_a_deploy_adds_runs_though_the_caps_were_worked_out_before(rig, deploy):
    _, call_id = rig.job_calling(("transfer", 1))
    rig.work(call_id, "transfer", passing(1, "a"))
    assert rig.run(attempts.start, call_id, deploy("transfer", check=True), "w", "token").stage == Stage.CHECK


def claim(rig, call_id, tool, offered):
    request = attempts.ClaimRequest(call_id, tool, unique(), offered.policy)
    return rig.run(attempts.finish_and_start, "worker", [], [request])[1][0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("post", {"approval": True}),
        ("post", {"at_most_once": True}),
        ("post", {"check": True}),
        ("post", {"caps": CAPS}),
        ("post", {"verify": True}),
        ("post", {"once_per": ["order"]}),
        ("reserve", {"effect": "refund"}),
        ("reserve", {"once_by": "function"}),
        ("transfer", {"caps": [CAPS[0] | {"per": ["order"]}]}),
    ],
)
def test_an_old_worker_leaves_a_queued_call_to_the_version_with_a_new_safeguard(rig, deploy, name, options):
    _, call_id = rig.job_calling((name, 1))
    old, before = TOOLS[name], rig.call(call_id)
    new = deploy(name, **options)
    assert claim(rig, call_id, old, new) is None and rig.call(call_id) | {"was_left": False} == before
    claim(rig, call_id, new, new)
    assert (
        rig.call(call_id)["options"] == new.policy.to_stored() and rig.call(call_id)["waits_for"] != "worker"
    )


def test_two_versions_that_each_lack_the_others_safeguard_do_not_both_leave_a_call(rig, deploy):
    _, call_id = rig.job_calling(("post", 1))
    one = deploy("post", at_most_once=True)
    both = deploy("post", once_per=["order"])
    other = deploy("post", at_most_once=False)
    assert claim(rig, call_id, one, both) is None and claim(rig, call_id, other, both)


@pytest.mark.parametrize("change", [{"caps": [CAPS[0] | {"limit": "11"}]}, {"effect": "payout"}])
@pytest.mark.parametrize("first", [0, 1])
def test_two_versions_that_take_turns_do_not_check_a_call_for_ever(rig, deploy, change, first):
    """Redis serves idle workers in turn, so the one that checks a call never gets its next message."""
    versions = [deploy("transfer", once_per=None), deploy("transfer", **change)]
    _, call_id = rig.job_calling(("transfer", 1))
    for turn in range(first, first + 3):
        started = claim(rig, call_id, versions[turn % 2], versions[1])
        if started.stage == Stage.RUN:
            break
        rig.run(attempts.finish, call_id, rig.call(call_id)["token"], passing(1, "a"))
    assert started.stage == Stage.RUN and checked(rig).calls[call_id]["status"] == "in_progress"


def test_a_queued_call_meets_the_holds_of_the_tools_that_have_come_to_share_its_effect(rig, deploy):
    _, earlier, call_id = rig.job_calling(("remind", 1), ("reserve", 1))
    rig.work(earlier, "remind")
    served = deploy("reserve", effect="booking")
    assert claim(rig, call_id, served, deploy("reserve", former_effects=["remind", "reserve"])) is None
    assert code_of(rig.call(call_id)) == "duplicate_call"


def test_an_approved_call_does_not_wait_for_ever_for_a_check_that_a_deploy_has_removed(rig, deploy):
    deploy("wire", check=True, caps=CAPS)
    _, call_id = rig.job_calling(("wire", 1))
    rig.work(call_id, "wire", passing(1, "a"))
    pause(rig, "wire")
    rig.run(decisions.approve, TENANT, call_id, ANN)
    rig.run(registry.serve, "own", "worker", 100 * LEASE, [deploy("wire", check=False)])
    rig.run(pauses.resume, TENANT, "wire", ANN, False)
    rig.work(call_id, "wire", passing(1, "a"))
    rig.work(call_id, "wire")
    assert checked(rig).calls[call_id]["status"] == "completed"


def test_a_check_is_not_dropped_when_only_an_older_version_is_left(rig, deploy):
    old = TOOLS["post"]
    rig.run(registry.serve, "old", "worker", 100 * LEASE, [old])
    rig.pass_time(1)
    rig.run(registry.serve, "new", "worker", 100 * LEASE, [deploy("post", check=True)])
    _, call_id = rig.job_calling(("post", 1))
    rig.run(registry.leave, "new")
    assert rig.run(attempts.start, call_id, old, "old", "token") is None
    rig.pass_time(LIFETIME + 1)
    rig.sweep()
    assert code_of(checked(rig).calls[call_id]) == "unavailable"


@pytest.mark.parametrize("once_by", ["arguments", "function"])
@pytest.mark.parametrize("was_checked", [False, True])
def test_a_queued_call_outlives_a_deploy_that_changes_once_per_and_drops_the_check(
    rig, deploy, once_by, was_checked
):
    rig.run(registry.serve, "old", "worker", 100 * LEASE, [old := TOOLS["credit"]])
    _, call_id = rig.job_calling(("credit", 1, 5))
    if was_checked:
        rig.work(call_id, "credit", Success(None))
    rig.pass_time(1)
    new = deploy("credit", check=False, once_per=["order", "amount"], once_by=once_by)
    rig.run(registry.serve, "new", "worker", 100 * LEASE, [new])
    rig.run(pauses.resume, "operator", "credit", ANN, True)
    if not was_checked:
        both = registry.read_fleet(rig.store, {}).tools["credit"].definition
        assert claim(rig, call_id, old, both) is None and claim(rig, call_id, new, both) is None
    rig.run(registry.leave, "old")
    if once_by == "function":
        rig.work(call_id, "credit", Success([1, 5]))
    rig.work(call_id, "credit")
    _, repeat = rig.job_calling(("credit", 1, 5))
    if once_by == "function":
        rig.work(repeat, "credit", Success([1, 5]))
    assert checked(rig).calls[repeat]["duplicate_of"] == call_id


def test_a_call_that_is_left_to_a_newer_worker_is_sent_again_but_not_logged_as_lost(rig, deploy, caplog):
    _, left, lost = rig.job_calling(("post", 1), ("post", 2))
    old = TOOLS["post"]
    assert claim(rig, left, old, deploy("post", approval=True)) is None
    rig.queues.waiting.clear()
    rig.pass_time(10)
    rig.sweep()
    assert {each.call_id for each in rig.queues.waiting} == {left, lost}
    assert caplog.messages == ["Sent 1 lost calls of post again."]


def test_a_call_that_only_its_cap_had_approved_stops_an_equal_one_while_its_outcome_is_unknown(rig, deploy):
    deploy("post", caps=CAPS)
    _, other, first = rig.job_calling(("post", 1), ("post", 2))
    rig.work(other, "post", passing(8, "a"))
    rig.work(first, "post", passing(4, "a"))
    rig.run(decisions.approve, TENANT, first, ANN)
    rig.work(first, "post", passing(4, "a"))
    rig.work(first, "post", CRASH)
    rig.work(other, "post", TOOL_ERROR)
    _, repeat = rig.job_calling(("post", 2))
    rig.work(repeat, "post", passing(4, "a"))
    assert rig.start(repeat, "post") is None and rig.call(repeat)["duplicate_of"] == first


def test_a_call_that_becomes_a_duplicate_gives_its_share_back(rig, deploy):
    deploy("transfer", once_per=None)
    _, first, repeat, other = rig.job_calling(("transfer", 1), ("transfer", 1), ("transfer", 2))
    for each in (first, repeat):
        rig.work(each, "transfer", passing(4, "a"))
    rig.work(first, "transfer", CRASH)
    assert rig.start(repeat, "transfer") is None
    rig.work(first, "transfer", DONE)
    rig.work(other, "transfer", passing(6, "a"))
    assert (rig.call(repeat)["result"], checked(rig).calls[other]["waits_for"]) == ("done", "worker")


def test_a_call_is_not_claimed_in_the_commit_that_ends_its_check(rig):
    """A pause waits only for the claims of calls that it can see are published."""
    _, call_id = rig.job_calling(("credit", 1))
    ended = attempts.Ended(call_id, rig.start(call_id, "credit"), Success(None))
    repeated_message = attempts.ClaimRequest(call_id, TOOLS["credit"], "token")
    assert rig.run(attempts.finish_and_start, "worker", [ended], [repeated_message]) == ([True], [None])
    assert rig.start(call_id, "credit")


def test_a_success_that_comes_after_a_persons_word_is_in_the_audit_log(rig):
    _, call_id = rig.job_calling(("refund", 1))
    token = rig.start(call_id, "refund")
    rig.run(attempts.finish, call_id, token, WORKER_LOST, taken_over=True)
    rig.run(decisions.resolve, TENANT, call_id, ANN, TOOL_ERROR)
    rig.run(attempts.finish, call_id, token, DONE)
    assert [each["outcome"] for each in entries(rig)] == ["outcome_unknown", "tool_failed", "completed"]


def test_a_success_that_comes_after_a_cancel_is_in_the_audit_log(rig, deploy):
    deploy("post", caps=CAPS)
    job_id, call_id = rig.job_calling(("post", 1))
    rig.work(call_id, "post", passing(1, "a"))
    token = rig.start(call_id, "post")
    rig.run(turns.cancel, TENANT, job_id)
    rig.run(attempts.finish, call_id, token, DONE)
    assert [each["outcome"] for each in entries(rig)] == ["cancelled", "completed"]


def test_a_refused_submission_makes_its_user_the_owner_as_any_job_does(rig):
    """Otherwise erasing that user would delete the conversation of the next one."""
    asked = submission_of(name := unique(), user="ann")
    rig.run(committed.add, committed.Committed(asked.job_id, "key", name, None, None, "{}", False), "ann", 0)
    rig.run(committed.fail, asked, Refused(422, "unknown_agent", "There is no such agent."))
    with pytest.raises(Refused, match="another `user`"):
        rig.run(submission.submit, submission_of(name, user="bob"))
