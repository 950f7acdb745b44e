"""Caps, verification and pauses, where calls race and processes die."""

from dataclasses import replace
from functools import partial

from tests.harness import unique
from tests.store.rig import ACTION_TIMEOUT, ANN, CRASH, DONE, LIFETIME, TENANT, TOOL_ERROR, TOOLS, WORKER_LOST
from tests.store.test_approvals import approval_id, refused
from tests.store.test_races import ROUNDS, at_once, checked, code_of
from toolq.core.outcome import NeedsApproval, Success
from toolq.store.calls import attempts, decisions, pauses
from toolq.store.engine.work import BATCH
from toolq.store.fleet import pause_patterns, registry
from toolq.store.jobs import turns


def pause(rig, tool, tenant=TENANT, everyone=False):
    return list(pauses.pause(rig.store, tenant, tool, ANN, everyone))


def passing(amount, *suppliers):
    return Success(None, capped=[([supplier], str(amount)) for supplier in suppliers])


def verifying(rig, order=1, **fields):
    """A transfer whose worker was lost. Gives its job, its id and the lost attempt's token."""
    job_id, call_id = rig.job_calling(("transfer", order), **fields)
    rig.work(call_id, "transfer", passing(1, "a"))
    token = rig.start(call_id, "transfer")
    rig.run(attempts.finish, call_id, token, WORKER_LOST, taken_over=True)
    assert rig.call(call_id)["waits_for"] == "to_verify"
    return job_id, call_id, token


def test_batches_that_race_for_the_same_sums_pass_no_cap_and_never_deadlock(rig):
    batches = []
    for number in range(4):
        _, *call_ids = rig.job_calling(*(("transfer", 10 * number + n) for n in range(4)))
        suppliers = "abab" if number % 2 else "baba"
        batches.append(
            [
                attempts.Ended(call_id, rig.start(call_id, "transfer"), passing(4, supplier))
                for call_id, supplier in zip(call_ids, suppliers, strict=True)
            ]
        )
    at_once(*(partial(rig.run, attempts.finish_and_start, "worker", batch, []) for batch in batches))
    waits = [call["waits_for"] for call in checked(rig).calls.values()]
    assert (waits.count("worker"), waits.count("approval")) == (4, 12)


def test_a_share_counts_for_as_long_as_its_call_waits(rig):
    _, first, second = rig.job_calling(("transfer", 1), ("transfer", 2))
    rig.work(first, "transfer", passing(10, "a"))
    rig.pass_time(3 * LIFETIME, deadlines=False)
    rig.work(second, "transfer", passing(1, "a"))
    assert rig.call(second)["waits_for"] == "approval"


def test_an_edit_is_not_covered_by_the_caps_earlier_reason(rig):
    _, call_id = rig.job_calling(("transfer", 1, 11))
    rig.work(call_id, "transfer", passing(11, "a"))
    rig.run(decisions.approve, TENANT, call_id, ANN, TOOLS["transfer"], {"order": 1, "amount": 900})
    rig.work(call_id, "transfer", passing(900, "a"))
    assert "adds 900" in rig.call(call_id)["approval"]["terms"][0] and not rig.call(call_id)["decision"]


def test_the_resent_approval_of_a_checks_reason_does_not_pass_a_cap(rig):
    _, call_id = rig.job_calling(("transfer", 1, 11))
    verdict = NeedsApproval("It is a new supplier.", capped=passing(11, "a").capped)
    rig.work(call_id, "transfer", verdict)
    rig.run(decisions.approve, TENANT, call_id, ANN)
    rig.work(call_id, "transfer", verdict)
    assert refused(rig, call_id, ANN)
    rig.run(decisions.approve, TENANT, call_id, ANN, None, None, approval_id(rig, call_id))
    rig.work(call_id, "transfer", verdict)
    call = checked(rig).calls[call_id]
    assert (call["waits_for"], call["reserved_shares"][0][1]) == ("worker", "11")


def test_a_cancel_does_not_stop_verification_and_the_lost_workers_word_ends_it(rig):
    job_id, call_id, token = verifying(rig)
    rig.run(turns.cancel, TENANT, job_id)
    asking = rig.start(call_id, "transfer")
    assert rig.call(call_id)["waits_for"] == "verifying"
    assert rig.run(attempts.finish, call_id, token, DONE)
    rig.run(attempts.finish, call_id, asking, TOOL_ERROR)
    assert checked(rig).calls[call_id]["result"] == "done"


def test_a_no_that_was_asked_for_too_early_is_not_believed_however_late_it_comes(rig):
    _, call_id, _ = verifying(rig)
    asking = rig.start(call_id, "transfer")
    rig.pass_time(LIFETIME)
    rig.run(attempts.finish, call_id, asking, TOOL_ERROR)
    assert rig.call(call_id)["waits_for"] == "to_verify_again"
    rig.sweep()
    rig.work(call_id, "transfer", TOOL_ERROR)
    assert code_of(rig.call(call_id)) == "tool_failed" and not checked(rig).effects


def test_no_attempt_starts_once_a_pause_has_been_answered(rig):
    for _ in ROUNDS:
        _, *call_ids = rig.job_calling(*[("send", order) for order in range(4)])

        def pause_and_look():
            pause(rig, "send")
            return {call["id"] for call in rig.snapshot().calls.values() if call["attempts"]}

        started, *_ = at_once(pause_and_look, *(partial(rig.start, each, "send") for each in call_ids))
        assert {call["id"] for call in checked(rig).calls.values() if call["attempts"]} == started
        rig.reset()


def test_a_pause_holds_one_tenants_calls_with_their_clocks_stopped_and_expires_nothing(rig):
    _, approved, undecided = rig.job_calling(("wire", 1), ("wire", 2))
    pause(rig, "wire")
    pause(rig, "plain")
    rig.run(decisions.approve, TENANT, approved, ANN)
    job_id, later = rig.job_calling(("plain", 1), timeout=100)
    _, others = rig.job_calling(("plain", 1), tenant="other")
    rig.sweep()
    rig.work(others, "plain")
    rig.pass_time(3 * ACTION_TIMEOUT)
    rig.sweep()
    rows = checked(rig)
    assert [rows.calls[each]["waits_for"] for each in (approved, undecided, later)] == [
        "resume",
        "approval",
        "resume",
    ]
    assert rows.jobs[job_id]["deadline"] is None and not rig.start(approved, "wire")
    rig.run(pauses.resume, TENANT, "wire", ANN, False)
    rig.work(approved, "wire")


def test_an_overdue_approval_of_a_paused_tool_can_be_decided_before_a_sweep(rig):
    _, approved, rejected = rig.job_calling(("wire", 1), ("wire", 2))
    pause(rig, "wire")
    rig.pass_time(ACTION_TIMEOUT + 1)
    rig.run(decisions.approve, TENANT, approved, ANN)
    rig.run(decisions.reject, TENANT, rejected, ANN, None)
    rows = checked(rig)
    assert (rows.calls[approved]["status"], code_of(rows.calls[rejected])) == ("queued", "rejected")


def test_a_pause_for_all_is_not_lifted_by_one_tenant_and_a_resumed_call_is_checked_again(rig):
    _, call_id = rig.job_calling(("credit", 1))
    rig.work(call_id, "credit", Success(None))
    pause(rig, "credit", "operator", everyone=True)
    rig.run(pauses.resume, TENANT, "credit", ANN, False)
    assert rig.call(call_id)["waits_for"] == "resume"
    rig.run(pauses.resume, "operator", "credit", ANN, True)
    assert rig.call(call_id)["waits_for"] == "check"


def test_a_backlog_is_held_and_resumed_in_batches_and_verification_goes_on(rig):
    _, call_id, _ = verifying(rig)
    for _ in range(3):
        rig.job_calling(*[("plain", order) for order in range(BATCH // 2 - 10)], conversation=unique())
    assert pause(rig, "plain") and not pause(rig, "transfer")
    rig.work(call_id, "transfer", CRASH)
    rig.run(pauses.resume, TENANT, "plain", ANN, False)
    assert any(call["waits_for"] == "resume" for call in rig.snapshot().calls.values())
    rig.sweep()
    assert all(call["waits_for"] != "resume" for call in checked(rig).calls.values())


def deploy(rig, *names, read_only=False):
    policy = replace(TOOLS["post"].policy, read_only=read_only)
    tools = [replace(TOOLS["post"], name=name, policy=policy) for name in names]
    rig.run(registry.serve, "later", "worker", LIFETIME, tools)
    return pauses.paused_tools(rig.store, TENANT)


def test_a_pattern_pauses_later_tools_until_it_is_resumed_but_none_that_was_resumed_by_name(rig):
    list(pauses.pause_all(rig.store, TENANT, [], [pause_patterns.WRITES], ANN, False))
    assert deploy(rig, "post", read_only=True) == set()
    assert deploy(rig, "post", "send") == {"post", "send"} and not pauses.paused_tools(rig.store, "other")
    _, call_id = rig.job_calling(("send", 1))
    assert rig.start(call_id, "send") is None and rig.call(call_id)["waits_for"] == "resume"
    rig.run(pauses.resume, TENANT, "post", ANN, False)
    rig.pass_time(700)
    rig.run(lambda tx: tx.write(pauses.FORGET_LIFTED()))
    assert deploy(rig, "post", "send", "wire") == {"send", "wire"}
    rig.run(pauses.resume_all, TENANT, ["send"], [pause_patterns.WRITES], ANN, False)
    assert deploy(rig, "send", "mail") == {"wire"} and rig.start(call_id, "send")


def test_a_pattern_ends_with_the_pause_of_its_last_tool(rig):
    list(pauses.pause_all(rig.store, "operator", [], ["pay*"], ANN, True))
    assert deploy(rig, "pay_v2", "send") == {"pay_v2"}
    rig.run(pauses.resume, "operator", "pay_v2", ANN, True)
    assert deploy(rig, "pay_v3") == set()
