"""What does and does not count as the same effect, or as proof that it did not happen."""

from dataclasses import replace

import pytest

from tests.store.rig import (
    ANN,
    BACKOFF,
    CRASH,
    DONE,
    LEASE,
    OUTDATED_OFFER,
    TENANT,
    TOOL_ERROR,
    TOOLS,
    WORKER_LOST,
    reply,
)
from toolq.core import jsontext
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.errors import Refused
from toolq.core.outcome import Failure, NeedsApproval, Stage, Success
from toolq.core.spec import JobSpec
from toolq.orchestrator.loop.decision import Offer, decide
from toolq.store.calls import attempts, decisions, effects
from toolq.store.fleet import registry
from toolq.store.jobs import steps, turns
from toolq.store.upkeep import deletion

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


@pytest.mark.parametrize(
    ("schema", "same", "other"),
    [
        ({"type": "string", "format": "uuid"}, [UUID, UUID.upper(), UUID.replace("-", "")], "no uuid"),
        (
            {"anyOf": [{"type": "number"}, {"type": "string"}]},
            [10, 10.0, "10", "10.00"],
            "10." + "0" * 40 + "1",
        ),
        ({"type": "string"}, ["10"], "10.0"),
        ({"type": "string"}, ["A-1", "a-1", " A-1\n"], "A 1"),
        (
            {"type": "string", "format": "date-time"},
            ["2027-03-01T08:00:00Z", "2027-03-01T09:00:00+01:00"],
            "0001-01-01T00:00:00+01:00",
        ),
    ],
)
def test_values_that_reach_the_tool_as_one_name_one_effect(schema, same, other):
    tool = ToolDefinition("pay", "", {"properties": {"order": schema}}, Policy(once_per=["order"]))
    keys = {effects.keys_of("shop", tool, {"order": value})[0] for value in same}
    assert len(keys) == 1 and effects.keys_of("shop", tool, {"order": other})[0] not in keys


@pytest.mark.parametrize("last", [Failure("invalid_arguments", "No."), Failure("tool_failed", "No server.")])
def test_an_attempt_that_never_ran_does_not_free_what_an_earlier_one_may_have_done(rig, last):
    _, call_id = rig.job_calling(("reserve", 1))
    rig.run(attempts.finish, call_id, rig.start(call_id, "reserve"), WORKER_LOST, taken_over=True)
    rig.work(call_id, "reserve", last)
    _, later = rig.job_calling(("reserve", 1))
    calls = rig.snapshot().calls
    assert calls[call_id]["resolvable"] and calls[later]["duplicate_of"] == call_id


def test_a_worker_that_asks_again_with_a_token_that_was_taken_over_can_start_a_rated_call(rig):
    _, call_id = rig.job_calling(("metered", 1))
    token = rig.start(call_id, "metered")
    rig.run(attempts.finish, call_id, token, WORKER_LOST, taken_over=True)
    assert rig.run(attempts.start, call_id, TOOLS["metered"], "worker", token).context.attempt == 2


def test_a_later_refusal_does_not_free_what_an_earlier_attempt_may_have_done(rig):
    _, call_id = rig.job_calling(("reserve", 1))
    rig.work(call_id, "reserve", CRASH)
    rig.pass_time(2 * BACKOFF)
    rig.sweep()
    rig.work(call_id, "reserve", TOOL_ERROR)
    _, later = rig.job_calling(("reserve", 1))
    assert rig.call(call_id)["resolvable"] and rig.call(later)["duplicate_of"] == call_id


def test_attempts_that_all_changed_nothing_free_the_hold(rig):
    job_id, call_id = rig.job_calling(("reserve", 1))
    rig.work(call_id, "reserve", Failure("busy", "Later.", retry=True))
    rig.run(turns.cancel, TENANT, job_id)
    assert not rig.call(call_id)["resolvable"] and not rig.snapshot().effects


def taken_over(rig):
    _, call_id = rig.job_calling(("refund", 1))
    token = rig.start(call_id, "refund")
    rig.run(attempts.finish, call_id, token, WORKER_LOST, taken_over=True)
    return call_id, token


@pytest.mark.parametrize(
    ("outcome", "status", "held"), [(DONE, "completed", True), (TOOL_ERROR, "failed", False)]
)
def test_a_late_outcome_settles_its_call_and_its_duplicates(rig, outcome, status, held):
    call_id, token = taken_over(rig)
    _, duplicate = rig.job_calling(("refund", 1))
    assert rig.run(attempts.finish, call_id, token, outcome)
    for call in map(rig.call, (call_id, duplicate)):
        assert (call["status"], call["resolvable"]) == (status, False)
        assert call["error"] == (None if held else TOOL_ERROR.error)
    assert bool(rig.snapshot().effects) == held


def test_a_late_success_is_kept_beside_a_persons_word_and_holds_the_effect_again(rig):
    call_id, token = taken_over(rig)
    rig.run(decisions.resolve, TENANT, call_id, ANN, TOOL_ERROR)
    rig.run(attempts.finish, call_id, token, DONE)
    _, later = rig.job_calling(("refund", 1))
    assert (rig.call(call_id)["status"], rig.call(call_id)["late_result"]) == ("failed", "done")
    assert rig.call(later)["error"]["code"] == "duplicate_call"


@pytest.mark.parametrize("tool", ["refund", "payout"])
def test_a_late_success_stops_the_next_holder_before_it_starts(rig, tool):
    _, first = rig.job_calling((tool, 1))
    if tool == "payout":
        rig.run(decisions.approve, TENANT, first, ANN)
    token = rig.start(first, tool)
    rig.run(attempts.finish, first, token, WORKER_LOST, taken_over=True)
    rig.run(decisions.resolve, TENANT, first, ANN, TOOL_ERROR)
    (_, holder), (_, duplicate) = (rig.job_calling((tool, 1)) for _ in range(2))
    rig.run(attempts.finish, first, token, DONE)
    if tool == "payout":
        rig.run(decisions.approve, TENANT, holder, ANN)
    assert rig.start(holder, tool) is None
    assert [rig.call(each)["error"]["code"] for each in (holder, duplicate)] == ["duplicate_call"] * 2
    assert len(rig.claim()) == 2


def test_a_late_success_stays_held_when_the_next_holder_changes_nothing(rig):
    first, late = taken_over(rig)
    rig.run(decisions.resolve, TENANT, first, ANN, TOOL_ERROR)
    _, second = rig.job_calling(("refund", 1))
    token = rig.start(second, "refund")
    rig.run(attempts.finish, first, late, DONE)
    rig.run(attempts.finish, second, token, TOOL_ERROR)
    assert rig.call(rig.job_calling(("refund", 1))[1])["duplicate_of"] == first


def test_a_duplicate_of_an_unknown_outcome_gets_its_settlement(rig):
    call_id, _ = taken_over(rig)
    _, duplicate = rig.job_calling(("refund", 1))
    assert rig.call(duplicate)["error"]["code"] == "outcome_unknown"
    rig.run(decisions.resolve, TENANT, call_id, ANN, DONE)
    assert (rig.call(duplicate)["result"], rig.call(duplicate)["error"]) == ("done", None)


def test_a_duplicates_clock_stops_while_its_holder_awaits_approval(rig):
    _, holder = rig.job_calling(("payout", 1))
    job_id, _ = rig.job_calling(("payout", 1), timeout=500)
    rig.pass_time(1000)
    rig.sweep()
    assert rig.snapshot().jobs[job_id]["status"] == "requires_action"
    rig.run(decisions.approve, TENANT, holder, ANN)
    assert rig.snapshot().jobs[job_id]["status"] == "in_progress"
    rig.pass_time(600)
    rig.sweep()
    assert rig.snapshot().jobs[job_id]["error"]["code"] == "timeout"


@pytest.mark.parametrize("name", ["refund", "send"], ids=["with a hold", "with none"])
def test_a_conversation_with_an_unknown_outcome_is_kept_until_that_is_settled(rig, name):
    job_id, call_id = rig.job_calling((name, 1), conversation="chat")
    rig.work(call_id, name, CRASH)
    rig.run(turns.cancel, TENANT, job_id)
    with pytest.raises(Refused, match=call_id):
        rig.run(deletion.delete_conversation, TENANT, "chat")
    rig.run(decisions.resolve, TENANT, call_id, ANN, TOOL_ERROR)
    rig.run(deletion.delete_conversation, TENANT, "chat")
    assert [name for name, rows in vars(rig.snapshot()).items() if rows] == ["audit"]


def test_a_call_takes_no_hold_until_its_check_has_passed(rig):
    _, refused = rig.job_calling(("credit", 1), user="bob")
    _, allowed = rig.job_calling(("credit", 1), user="ann")
    assert not rig.snapshot().effects
    rig.work(refused, "credit", TOOL_ERROR)
    rig.work(allowed, "credit", Success(None))
    assert (rig.call(refused)["status"], rig.call(refused)["attempts"]) == ("failed", [])
    assert [hold["call_id"] for hold in rig.snapshot().effects.values()] == [allowed]


def test_a_worker_without_the_check_cannot_start_a_call_that_needs_it(rig):
    _, call_id = rig.job_calling(("credit", 1))
    unguarded = replace(TOOLS["credit"], policy=Policy())
    assert rig.run(attempts.start, call_id, unguarded, "worker", "token") is None
    assert rig.run(attempts.start, call_id, TOOLS["credit"], "worker", "token").stage == Stage.CHECK


def test_a_hold_that_a_tool_took_under_its_own_name_counts_for_all_that_share_its_effect(rig):
    _, earlier = rig.job_calling(("reserve", 1))
    rig.work(earlier, "reserve")
    shared = replace(TOOLS["reserve"], policy=replace(TOOLS["reserve"].policy, effect="refund"))
    rig.run(registry.serve, "worker", "worker", LEASE, [shared, TOOLS["refund"]])
    offered = {name: tool.definition for name, tool in registry.read_fleet(rig.store, {}).tools.items()}
    rig.claim()
    for name in offered:
        rig.submit()
        [job] = rig.claim()
        rig.run(
            steps.complete, job.id, job.claim, decide(job, JobSpec(), Offer(offered, {}), reply((name, 1)), 9)
        )
        rig.claim()
    assert [call["duplicate_of"] for call in rig.snapshot().calls.values()] == [None, earlier, earlier]


def test_a_call_that_a_deploy_makes_a_duplicate_gives_up_its_former_hold(rig):
    _, refund = rig.job_calling(("refund", 1))
    _, reserve = rig.job_calling(("reserve", 1))
    shared = replace(TOOLS["reserve"], policy=replace(TOOLS["reserve"].policy, effect="refund"))
    assert rig.run(attempts.start, reserve, shared, "worker", "token") is None
    assert rig.call(reserve)["duplicate_of"] == refund
    rig.work(refund, "refund", TOOL_ERROR)
    assert not rig.snapshot().effects


def test_a_call_that_may_have_acted_before_it_had_a_hold_is_settled_apart_from_the_holder(rig):
    _, unheld = rig.job_calling(("reserve", 1), outdated=True)
    rig.run(attempts.start, unheld, OUTDATED_OFFER.workers["reserve"], "worker", "token")
    rig.run(attempts.finish, unheld, "token", WORKER_LOST, taken_over=True)
    _, holder = rig.job_calling(("reserve", 1))
    token = rig.start(holder, "reserve")
    assert rig.start(unheld, "reserve") is None
    rig.run(attempts.finish, holder, token, DONE)
    assert rig.call(unheld)["error"]["code"] == "outcome_unknown"
    rig.run(decisions.resolve, TENANT, unheld, ANN, TOOL_ERROR)
    assert rig.call(rig.job_calling(("reserve", 1))[1])["result"] == "done"


def test_each_wait_is_stored_as_it_begins(rig):
    _, call_id = rig.job_calling(("credit", 1))
    rig.work(call_id, "credit", NeedsApproval("It is large."))
    rig.run(decisions.approve, TENANT, call_id, ANN)
    rig.work(call_id, "credit", Success(None))
    rig.work(call_id, "credit")
    reasons = [reason for reason, _ in rig.call(call_id)["waits"]]
    assert reasons == ["worker", "check", "approval", "worker", "check", "worker", None]


def test_the_report_of_a_refused_duplicate_does_not_stand_for_its_holders(rig):
    _, holder, refused = rig.job_calling(("refund", 1), ("credit", 1), detach_after=500)
    rig.pass_time(600)
    rig.sweep()
    rig.complete(*rig.claim())
    rig.work(refused, "credit", Success(None))
    rig.work(holder, "refund")
    assert [job["cause_id"] for job in rig.snapshot().jobs.values()] == [None, refused, holder]


def test_an_attempt_that_may_have_run_is_not_told_as_not_run_when_a_late_success_takes_its_hold(rig):
    job_id, first = rig.job_calling(("reserve", 1))
    late = rig.start(first, "reserve")
    rig.run(attempts.finish, first, late, WORKER_LOST, taken_over=True)
    rig.run(turns.cancel, TENANT, job_id)
    rig.run(decisions.resolve, TENANT, first, ANN, TOOL_ERROR)
    _, second = rig.job_calling(("reserve", 1))
    rig.run(attempts.finish, second, rig.start(second, "reserve"), WORKER_LOST, taken_over=True)
    rig.run(attempts.finish, first, late, DONE)
    assert rig.start(second, "reserve") is None
    assert rig.call(second)["error"]["code"] == "outcome_unknown"
    rig.run(decisions.resolve, TENANT, second, ANN, TOOL_ERROR)
    assert [hold["call_id"] for hold in rig.snapshot().effects.values()] == [first]


def test_a_hold_of_an_earlier_release_stops_its_own_spelling_under_a_list_or_a_function():
    stored = jsontext.fingerprint("shop", "pay", {"order": "A-1"})
    for once_by in ("arguments", "validators", "function"):
        tool = ToolDefinition("pay", "", {}, Policy(once_per=["order"], once_by=once_by))
        assert stored in effects.keys_of("shop", tool, {"order": "A-1"})


@pytest.mark.parametrize(("outcome", "status"), [(DONE, "completed"), (TOOL_ERROR, "failed")])
def test_an_equal_call_shares_the_settlement_of_an_unknown_outcome(rig, outcome, status):
    _, first, queued = rig.job_calling(("send", 1), ("send", 1), user="ann")
    rig.work(first, "send", CRASH)
    assert rig.start(queued, "send") is None
    _, later, different = rig.job_calling(("send", 1), ("send", 2), user="ann")
    _, of_another = rig.job_calling(("send", 1), user="bob")
    assert [rig.call(each)["error"]["code"] for each in (queued, later)] == ["outcome_unknown"] * 2
    assert rig.start(different, "send") and rig.start(of_another, "send")
    rig.run(decisions.resolve, TENANT, first, ANN, outcome)
    assert [rig.call(each)["status"] for each in (queued, later)] == [status] * 2
    assert not any(rig.call(each)["waits_for"] for each in (queued, later))
    assert rig.start(rig.job_calling(("send", 1), user="ann")[1], "send")


def test_an_equal_call_waits_for_one_that_runs_on_after_its_job_was_cancelled(rig):
    job_id, first = rig.job_calling(("send", 1))
    token = rig.start(first, "send")
    rig.run(turns.cancel, TENANT, job_id)
    _, second = rig.job_calling(("send", 1))
    assert rig.start(second, "send") is None
    rig.run(attempts.finish, first, token, DONE)
    assert (rig.call(second)["result"], rig.call(second)["attempts"]) == ("done", [])


@pytest.mark.parametrize(("name", "code"), [("post", "worker_lost"), ("pay", "outcome_unknown")])
def test_a_retry_that_was_planned_under_other_rules_does_not_run(rig, name, code):
    _, call_id = rig.job_calling((name, 1), outdated=True)
    rig.run(attempts.start, call_id, OUTDATED_OFFER.workers[name], "worker", "token")
    rig.run(attempts.finish, call_id, "token", WORKER_LOST, taken_over=True)
    assert rig.start(call_id, name) is None
    assert rig.call(call_id)["error"]["code"] == code
