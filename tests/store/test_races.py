"""Transitions that really run at once, in threads. Any error but a refusal fails the test."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest

from tests.store import invariants
from tests.store.rig import (
    ACTION_TIMEOUT,
    ANN,
    BOB,
    CRASH,
    CY,
    DONE,
    OFFER,
    TENANT,
    TOOL_ERROR,
    TOOLS,
    WORKER_LOST,
    plan_for,
    reply,
    submission_of,
)
from toolq.core.errors import Refused
from toolq.core.outcome import Success
from toolq.core.spec import JobSpec
from toolq.orchestrator.loop.decision import decide
from toolq.store.calls import attempts, decisions, effects, timers
from toolq.store.jobs import forks, steps, submission, turns
from toolq.store.openai import requests
from toolq.store.queries import inputs
from toolq.store.upkeep import deletion, pruning

ROUNDS = range(8)


def at_once(*actions):
    """What each gave, or the code with which it was refused."""
    barrier = threading.Barrier(len(actions))

    def attempt(action):
        barrier.wait()
        try:
            return action()
        except Refused as refusal:
            return refusal.code

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(attempt, actions))


def race(rig, *transitions):
    """Each is a transition and its arguments. Gives their results, and the checked rows."""
    results = at_once(*(partial(rig.run, *transition) for transition in transitions))
    return results, checked(rig)


def checked(rig):
    rows = rig.snapshot()
    invariants.check(rows)
    return rows


def in_turn(round_number, *transitions):
    """The last thread to reach the barrier tends to be first away, so each gets to be it."""
    return transitions[::-1] if round_number % 2 else transitions


def code_of(call):
    return (call["error"] or {}).get("code")


def steps_naming_the_same_effects(rig, count):
    for _ in range(count):
        rig.submit()
    calls = [("refund", order) for order in range(6)]
    return [
        (steps.complete, job.id, job.claim, plan_for(job, reply(*in_turn(number, *calls))))
        for number, job in enumerate(rig.claim())
    ]


@pytest.mark.parametrize("seconds_left", [0.02, -1])
def test_an_approval_and_an_expiry_do_not_both_win(rig, seconds_left):
    for _ in ROUNDS:
        _, call_id = rig.job_calling(("wire", 1))
        rig.pass_time(ACTION_TIMEOUT - seconds_left)
        (refusal, _), _ = race(rig, (decisions.approve, TENANT, call_id, ANN), (timers.wake, call_id))
        rig.run(timers.wake, call_id)
        call = checked(rig).calls[call_id]
        assert (refusal, call["status"], code_of(call)) in [
            (None, "queued", None),
            ("expired", "failed", "expired"),
        ]
        assert bool(rig.start(call_id, "wire")) == (refusal is None)
        assert refusal or seconds_left > 0


def test_an_approval_that_came_in_time_stands_though_its_commit_is_after_the_expiry(rig):
    _, call_id = rig.job_calling(("wire", 1))
    decided, expiring = threading.Event(), threading.Event()

    def approve_slowly(tx):
        decisions.approve(tx, TENANT, call_id, ANN)
        decided.set()
        expiring.wait()

    def expire_by_a_later_clock(tx):
        decided.wait()
        expiring.set()
        tx.read()
        tx.now += ACTION_TIMEOUT
        timers.wake(tx, call_id)

    _, rows = race(rig, (approve_slowly,), (expire_by_a_later_clock,))
    assert rows.calls[call_id]["status"] == "queued"


@pytest.mark.parametrize("tool", ["plain", "send", "ask"])
def test_a_cancel_and_a_result_leave_one_outcome_and_a_whole_history(rig, tool):
    for number in ROUNDS:
        job_id, call_id = rig.job_calling((tool, 1))
        result = (
            (decisions.give_result, TENANT, call_id, ANN, DONE)
            if tool == "ask"
            else (attempts.finish, call_id, rig.start(call_id, tool), DONE)
        )
        results, rows = race(rig, *in_turn(number, (turns.cancel, TENANT, job_id), result))
        call = rows.calls[call_id]
        assert rows.jobs[job_id]["status"] == "cancelled"
        if tool == "send":
            assert call["result"] == "done"
            assert call["answer"] == "done" or "outcome_unknown" in call["answer"]
        else:
            assert (call["status"], call["answer"] == "done") in [("completed", True), ("cancelled", False)]
            assert ("not_awaiting" in results) == (tool == "ask" and call["status"] == "cancelled")


def test_of_different_decisions_at_once_one_wins_and_the_rest_are_refused(rig):
    for number in ROUNDS:
        _, call_id = rig.job_calling(("wire", 1))
        edit = TOOLS["wire"], {"order": 1, "amount": 7}
        decided = in_turn(
            number,
            (decisions.approve, TENANT, call_id, ANN),
            (decisions.approve, TENANT, call_id, BOB, *edit),
            (decisions.reject, TENANT, call_id, CY, "No."),
        )
        results, rows = race(rig, *decided)
        assert Counter(results) == {None: 1, "already_decided": 2}
        winner, call = decided[results.index(None)][3].person, rows.calls[call_id]
        assert call["decision"]["by"] == winner
        assert ("amount" in call["arguments"], code_of(call) == "rejected") == (
            winner == "bob",
            winner == "cy",
        )


def test_the_same_decision_many_times_at_once_is_carried_out_once(rig):
    _, call_id = rig.job_calling(("wire", 1))
    results, _ = race(rig, *[(decisions.approve, TENANT, call_id, ANN)] * 8)
    assert results == [None] * 8
    assert [message.call_id for message in rig.queues.waiting] == [call_id]


def test_steps_that_name_the_same_effects_in_opposite_orders_run_each_once(rig):
    results, rows = race(rig, *steps_naming_the_same_effects(rig, 16))
    assert all(results)
    holders = [message.call_id for message in rig.queues.waiting]
    assert sorted(rows.calls[holder]["arguments"]["order"] for holder in holders) == list(range(6))

    at_once(*(partial(rig.work, holder, "refund", Success(holder)) for holder in holders))
    assert all(call["result"] == (call["duplicate_of"] or call["id"]) for call in checked(rig).calls.values())
    assert len(rig.claim()) == 16


def test_cancelling_a_holder_of_many_effects_as_others_ask_for_them_leaves_each_one_holder(rig):
    job_id, *_ = rig.job_calling(*[("refund", order) for order in (3, 0, 5, 1, 4, 2)])
    _, rows = race(rig, *steps_naming_the_same_effects(rig, 6), (turns.cancel, TENANT, job_id))
    published = [call for call in rows.calls.values() if call["waits_for"] == "worker"]
    assert sorted(call["arguments"]["order"] for call in published) == list(range(6))


SHARING = replace(TOOLS["reserve"], policy=replace(TOOLS["reserve"].policy, effect="refund"))


def step_reserving(rig, tool, *orders):
    job_id = rig.submit()
    [job] = [job for job in rig.claim() if job.id == job_id]
    offer, asked = replace(OFFER, workers={"reserve": tool}), reply(*(("reserve", n) for n in orders))
    return steps.complete, job.id, job.claim, decide(job, JobSpec(), offer, asked, 9)


@pytest.mark.parametrize("old_one_has_run", [False, True])
def test_of_two_holders_under_an_effects_two_names_one_runs(rig, old_one_has_run):
    for number in ROUNDS:
        rig.reset()
        rig.run(*step_reserving(rig, SHARING, 1))
        rig.job_calling(("reserve", 1))
        new, old = rig.snapshot().calls
        if old_one_has_run:
            rig.work(old, "reserve")
        starts = [(attempts.start, each, SHARING, "worker", each) for each in (new, old)]
        for _ in range(2):  # a call that moves to the new name is published again
            _, rows = race(rig, *in_turn(number, *starts))
        assert sum(len(call["attempts"]) for call in rows.calls.values()) == 1


@pytest.mark.parametrize("crashed", ["old", "new"])
def test_two_holders_under_an_effects_two_names_never_wait_for_each_other(rig, crashed):
    def crash(call_id, tool):
        rig.run(attempts.start, call_id, tool, "worker", "lost")
        assert rig.run(attempts.finish, call_id, "lost", WORKER_LOST, taken_over=True)

    rig.run(*step_reserving(rig, SHARING, 1))
    [new] = rig.snapshot().calls
    if crashed == "new":
        crash(new, SHARING)
    _, old = rig.job_calling(("reserve", 1))
    if crashed == "old":
        crash(old, TOOLS["reserve"])
    first, second = (old, new) if crashed == "old" else (new, old)
    assert not any(rig.run(attempts.start, each, SHARING, "worker", each) for each in (first, second))
    assert [code_of(call) for call in checked(rig).calls.values()] == ["outcome_unknown"] * 2
    rig.run(decisions.resolve, TENANT, first, ANN, TOOL_ERROR)
    assert not checked(rig).effects and code_of(rig.call(second)) == "tool_failed"


@pytest.mark.parametrize("rival", ["step", "start", "cancel"])
def test_effects_that_are_locked_under_two_names_and_under_one_do_not_deadlock(rig, rival):
    keys = {order: effects.keys_of(TENANT, SHARING, {"order": order}) for order in range(20)}
    orders = next(  # two whose keys sort one way under the shared name, and the other way under the former
        (a, b) for a in keys for b in keys if keys[a][0] < keys[b][0] and keys[a][1] > keys[b][1]
    )
    for number in range(4):
        rig.reset()
        job_id, *call_ids = rig.job_calling(*(("reserve", order) for order in orders))
        wanted = [attempts.ClaimRequest(each, SHARING, each) for each in call_ids]
        if rival == "cancel":  # of calls that hold both names
            rig.run(attempts.finish_and_start, "worker", [], wanted)
        rivals = {
            "step": step_reserving(rig, SHARING, *orders),
            "start": (attempts.finish_and_start, "worker", [], wanted),
            "cancel": (turns.cancel, TENANT, job_id),
        }
        other = step_reserving(rig, SHARING if rival == "start" else TOOLS["reserve"], *orders)
        _, rows = race(rig, *in_turn(number, rivals[rival], other))
        assert {hold["call_id"] for hold in rows.effects.values()} <= rows.calls.keys()


def test_a_holder_that_dies_as_duplicates_arrive_gives_them_all_its_unknown_outcome(rig):
    for order in ROUNDS:
        _, holder = rig.job_calling(("refund", order))
        token, waiting = rig.start(holder, "refund"), [rig.submit() for _ in range(4)]
        duplicates = [
            partial(rig.complete, job, ("refund", order)) for job in rig.claim() if job.id in waiting
        ]
        death = partial(rig.run, attempts.finish, holder, token, WORKER_LOST, taken_over=True)
        at_once(*in_turn(order, death, *duplicates))
        calls = [call for call in checked(rig).calls.values() if call["job_id"] in waiting]
        assert [(call["duplicate_of"], code_of(call)) for call in calls] == [(holder, "outcome_unknown")] * 4


def test_a_holder_that_is_rejected_as_duplicates_arrive_strands_none_and_lets_none_run(rig):
    for order in ROUNDS:
        _, holder = rig.job_calling(("payout", order))
        waiting = [rig.submit() for _ in range(4)]
        duplicates = [
            partial(rig.complete, job, ("payout", order)) for job in rig.claim() if job.id in waiting
        ]
        at_once(*in_turn(order, partial(rig.run, decisions.reject, TENANT, holder, ANN, None), *duplicates))
        calls = [call for call in checked(rig).calls.values() if call["job_id"] in waiting]
        heirs = [call["id"] for call in calls if call["status"] == "awaiting_approval"]
        assert len(heirs) <= 1
        for call in calls:
            assert code_of(call) == "rejected" or heirs in ([call["id"]], [call["duplicate_of"]])
    assert not rig.queues.waiting


@pytest.mark.parametrize("if_busy", ["enqueue", "reject", "interrupt"])
def test_a_job_submitted_as_another_ends_gets_its_turn(rig, if_busy):
    for number in ROUNDS:
        first = rig.submit(f"chat-{number}")
        [job] = [job for job in rig.claim() if job.id == first]
        asked = submission_of(f"chat-{number}", if_busy=if_busy)
        ending = steps.complete, job.id, job.claim, plan_for(job, reply())
        results, rows = race(rig, *in_turn(number, ending, (submission.submit, asked)))
        if "conversation_busy" in results:
            assert if_busy == "reject" and asked.job_id not in rows.jobs
        else:
            assert rows.jobs[asked.job_id]["ready_at"]
        assert rows.jobs[first]["status"] == ("completed" if results[number % 2] else "cancelled")


def test_submissions_at_once_with_one_idempotency_key_make_one_job(rig):
    def submit():
        try:
            return rig.submit(idempotency_key="key")
        except submission.AlreadySubmitted as replay:
            return replay.earlier["id"]

    assert set(at_once(*[submit] * 8)) == checked(rig).jobs.keys()
    assert len(rig.snapshot().jobs) == 1


def sdk_try(retry, seconds_ago=0):
    arrived = time.monotonic() - seconds_ago
    request = requests.Request(
        fingerprint="f" * 40, waiter=f"try-{retry}", retry=retry, retry_window=600, arrived=arrived
    )
    return requests.submit, submission_of(), request


def test_a_slow_first_try_and_its_retry_make_one_job(rig):
    for number in ROUNDS:
        rig.reset()
        results, rows = race(rig, *in_turn(number, sdk_try(0, seconds_ago=60), sdk_try(1)))
        [job_id] = rows.jobs
        assert set(results) - {"retry_refused"} == {job_id}


def test_another_callers_first_try_is_not_taken_for_a_slow_one(rig):
    rig.run(*sdk_try(1))
    rig.pass_time(100)
    assert len(race(rig, sdk_try(0, seconds_ago=60), sdk_try(0, seconds_ago=60))[1].jobs) == 3


@pytest.mark.parametrize("removal", ["delete", "prune"])
def test_a_job_submitted_as_its_conversation_is_removed_has_all_of_the_history_or_none(rig, removal):
    for number in ROUNDS:
        name = f"chat-{number}"
        rig.job_calling(conversation=name)
        remove = {
            "delete": partial(rig.run, deletion.delete_conversation, TENANT, name),
            "prune": lambda: [*pruning.prune(rig.store, -1)],
        }[removal]
        results = at_once(*in_turn(number, remove, partial(rig.submit, name)))
        job = checked(rig).jobs[results[1 - number % 2]]
        assert (job["turn"], job["message_count"]) in [(1, 1), (2, 3)]
        assert removal == "prune" or (job["turn"] == 2) == ("conversation_busy" in results)


def test_a_job_retried_as_it_is_pruned_is_either_whole_or_gone(rig):
    for number in ROUNDS:
        job_id = rig.submit()
        [job] = [job for job in rig.claim() if job.id == job_id]
        rig.run(steps.fail, job.id, job.claim, TOOL_ERROR, None)
        retry = partial(rig.run, turns.retry, TENANT, job_id)
        results = at_once(*in_turn(number, retry, lambda: [*pruning.prune(rig.store, -1)]))
        assert (job_id in checked(rig).jobs) == ("not_found" not in results)


def test_an_attempt_that_ends_as_its_conversation_is_deleted_leaves_nothing_behind(rig):
    for number in ROUNDS:
        job_id, call_id = rig.job_calling(("plain", 1), conversation="chat")
        ending = attempts.finish, call_id, rig.start(call_id, "plain"), CRASH
        rig.run(turns.cancel, TENANT, job_id)
        _, rows = race(rig, *in_turn(number, ending, (deletion.delete_conversation, TENANT, "chat")))
        assert not any(vars(rows).values())


def test_thirty_two_results_at_once_resume_their_step_once(rig):
    job_id, *call_ids = rig.job_calling(*[("plain", order) for order in range(32)])
    endings = [(attempts.finish, each, rig.start(each, "plain"), Success(each)) for each in call_ids]
    assert all(race(rig, *endings)[0])
    assert [job.id for claimed in at_once(*[rig.claim] * 4) for job in claimed] == [job_id]
    [history] = checked(rig).messages.values()
    assert [entry["message"]["content"] for entry in history[2:]] == call_ids


def test_a_message_delivered_to_many_workers_at_once_starts_one_attempt(rig):
    _, call_id = rig.job_calling(("send", 1))
    assert sum(map(bool, at_once(*[partial(rig.start, call_id, "send")] * 8))) == 1


def test_calls_that_were_published_before_their_tool_had_a_limit_keep_to_it(rig):
    for name, most in (("scarce", 1), ("metered", 2)):
        call_ids = [rig.job_calling((name, order), outdated=True)[1] for order in range(6)]
        assert sum(map(bool, at_once(*(partial(rig.start, each, name) for each in call_ids * 2)))) == most
        checked(rig)


def test_workers_whose_batches_meet_in_opposite_orders_do_not_deadlock(rig):
    for number in ROUNDS:
        names = ["reserve", "lookup", "scarce", "metered", "plain"]
        jobs = [
            rig.job_calling(*[(name, 10 * number + n // 2) for name in names], outdated=True)[1:]
            for n in range(4)
        ]
        calls = rig.snapshot().calls
        wanted = [
            attempts.ClaimRequest(each, TOOLS[calls[each]["name"]], each) for job in jobs for each in job
        ]
        ended = [attempts.Ended(each.call_id, each.token, DONE) for each in wanted]
        for _ in range(2):
            race(rig, *[(attempts.finish_and_start, "w", [], wanted[n::3][:: (-1) ** n]) for n in range(3)])
            race(rig, *[(attempts.finish_and_start, "w", ended[n::3][:: (-1) ** n], []) for n in range(3)])
        rig.reset()


def test_a_batch_of_steps_and_a_pruning_of_their_conversations_do_not_deadlock(rig):
    for number in ROUNDS:
        names = [f"chat-{number}-{n}" for n in range(12)]
        for name in names:
            rig.job_calling(conversation=name)
        for name in reversed(names):  # so that the jobs' order is not their conversations'
            rig.submit(name)
        answered = [steps.Answered(job.id, job.claim, plan_for(job, reply())) for job in rig.claim()]
        batch = partial(rig.run, steps.complete_and_claim, answered, "loop", 0, "", lambda job: 0)
        at_once(*in_turn(number, batch, lambda: [*pruning.prune(rig.store, -1)]))
        assert all(job["status"] == "completed" for job in checked(rig).jobs.values())


@pytest.mark.parametrize("ending", ["answer", "failure", "cancel"])
def test_a_message_sent_twice_as_its_job_ends_is_read_once(rig, ending):
    for number in ROUNDS:
        rig.reset()
        rig.submit("chat")
        [job] = rig.claim()
        end = {
            "answer": (steps.complete, job.id, job.claim, plan_for(job, reply())),
            "failure": (steps.fail, job.id, job.claim, TOOL_ERROR, None),
            "cancel": (turns.cancel, TENANT, job.id),
        }[ending]
        asked = submission_of("chat", if_busy="steer", idempotency_key="key")

        def steer(asked=asked):
            with suppress(submission.AlreadySubmitted):
                return rig.run(submission.submit, asked)

        results = at_once(*in_turn(number, partial(rig.run, *end), steer, steer))
        [accepted] = [result for result in results if isinstance(result, str)]
        for each in rig.claim():
            rig.complete(each)
        rows = checked(rig)
        said = [row["message"]["content"] for row in rows.messages[job.conversation_key]]
        unanswered = accepted == job.id and ending != "answer"
        assert said[said.index(asked.job_id) + 1 :] == ([] if unanswered else ["Done."])
        assert all(each["finished_at"] for each in rows.jobs.values())


@pytest.mark.parametrize("if_busy", ["steer", "enqueue"])
def test_an_input_that_joins_the_history_as_it_is_listed_is_whole(rig, if_busy):
    running = rig.submit("chat")
    asked = submission_of("chat", if_busy=if_busy, preview="Its start")
    rig.run(submission.submit, asked)
    page = inputs.read_page(rig.store, TENANT, "chat", None, 1, 10)
    rig.run(turns.cancel, TENANT, running)
    assert list(inputs.texts_of(rig.store, page)) == [asked.job_id]


def test_no_more_messages_wait_for_a_job_than_the_limit(rig):
    rig.job_calling(("wire", 1), conversation="chat")
    asked = [submission_of("chat", if_busy="steer", most_unread=2) for _ in range(4)]
    results, _ = race(rig, *((submission.submit, each) for each in asked))
    assert results.count("conversation_busy") == 2


def test_of_two_forks_with_one_id_one_is_made(rig):
    rig.job_calling(conversation="chat")
    rig.job_calling(conversation="other")
    for number in ROUNDS:
        asked = [
            forks.Fork(tenant=TENANT, source_id=s, conversation_id=str(number)) for s in ("chat", "other")
        ]
        results = at_once(*(partial(list, forks.fork(rig.store, each)) for each in asked))
        assert results.count("conversation_exists") == 1 and len(checked(rig).conversations) == number + 3
