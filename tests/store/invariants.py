"""What is true of the rows after every commit, and between any two commits."""

from collections import Counter

from toolq.core.definition import Policy
from toolq.core.statuses import FINAL, OPEN_WAITS, VERIFICATION
from toolq.core.usage import Usage


def check(rows):
    """`rows` is a `Rig.snapshot()`."""
    nothing_is_orphaned(rows)
    an_effect_has_one_holder(rows)
    each_effect_and_decision_is_in_the_audit_log(rows)
    for conversation in rows.conversations.values():
        jobs = [job for job in rows.jobs.values() if job["conversation_key"] == conversation["key"]]
        jobs.sort(key=lambda job: job["turn"])
        for job in jobs:
            assert job["turn"] or not (job["ready_at"] or job["deadline"] or job["message_count"]), (
                "it began early"
            )
        jobs = [job for job in jobs if job["turn"]]
        one_job_is_active(conversation, jobs)
        the_history_is_valid(conversation, jobs, rows.messages.get(conversation["key"], []))
    for job in rows.jobs.values():
        calls = [call for call in rows.calls.values() if call["job_id"] == job["id"]]
        events = events_with_no_gap(job, rows.events[job["id"]])
        history = [
            m["message"] for m in rows.messages.get(job["conversation_key"], []) if m["job_id"] == job["id"]
        ]
        the_counters_match(job, calls)
        no_job_ends_with_a_message_unread(
            job, rows.inputs[job["id"]], rows.messages.get(job["id"], []), history
        )
        a_parent_has_heard_all_but_the_news(job, rows.calls.get(job["root_job_id"] and job["cause_id"]))
        each_request_is_counted_once(job, calls, rows.omissions.get(job["conversation_key"], []))
        a_step_happens_once(job, events, history)
        for call in calls:
            a_call_has_one_outcome(job, call, events, history)


def check_change(before, after):
    blank = dict.fromkeys(("user", "arguments", "reason", "conversation"))
    for key, entry in before.audit.items():
        assert after.audit[key] in (entry, entry | blank), "an audit entry changed"
    for key in before.messages.keys() & after.conversations.keys():
        assert after.messages[key][: len(before.messages[key])] == before.messages[key], "a history changed"
    for key in before.omissions.keys() & after.conversations.keys():
        assert all(each in after.omissions[key] for each in before.omissions[key]), "a summary changed"
    for call_id in before.calls.keys() & after.calls.keys():
        old, new = before.calls[call_id], after.calls[call_id]
        settled = old["waits_for"] in ("settlement", "holders_settlement") and not new["waits_for"]
        if old["status"] in FINAL and not settled:
            assert _outcome(new) == _outcome(old), "a call's outcome changed"
        assert len(new["attempts"]) >= len(old["attempts"])
    for job_id in before.jobs.keys() & after.jobs.keys():
        old, new = before.jobs[job_id], after.jobs[job_id]
        assert _items(after.events[job_id])[: old["event_count"]] == _items(before.events[job_id])
        if old["status"] in ("completed", "cancelled"):
            assert (new["status"], new["output"]) == (old["status"], old["output"]), "a job's end changed"


def nothing_is_orphaned(rows):
    forks = {key for key, each in rows.conversations.items() if each["forked_at"] and not each["input_count"]}
    assert {job["conversation_key"] for job in rows.jobs.values()} == rows.conversations.keys() - forks
    assert rows.inputs.keys() == rows.jobs.keys()
    holders = rows.conversations.keys() | rows.jobs.keys()
    assert {key.removesuffix("/notices") for key in rows.messages} | rows.omissions.keys() <= holders
    children = {(call["child_job_id"], call["id"]) for call in rows.calls.values() if call["child_job_id"]}
    assert children == {(job["id"], job["cause_id"]) for job in rows.jobs.values() if job["root_job_id"]}
    assert rows.events.keys() == rows.jobs.keys()
    assert {row["job_id"] for row in (*rows.calls.values(), *rows.webhooks.values())} <= rows.jobs.keys()


def an_effect_has_one_holder(rows):
    happened_after_all = {key for key, hold in rows.effects.items() if not hold["fingerprint"]}
    happened_after_all |= {call["effect"] for call in rows.calls.values() if call["late_result"]}
    for call in rows.calls.values():
        if call["duplicate_of"]:
            acted = any(attempt.get("effect") != "none" for attempt in call["attempts"])
            assert not acted, "a duplicate ran"
        elif call["effect"] in happened_after_all:
            continue  # a call that has lost the hold learns so only before its next attempt
        elif call["effect"] and call["status"] not in FINAL and not _awaits_first_check(call):
            assert rows.effects[call["effect"]]["call_id"] == call["id"], "an effect has two holders"


def each_effect_and_decision_is_in_the_audit_log(rows):
    logged = Counter((entry["call_id"], entry["kind"]) for entry in rows.audit.values())
    for call in rows.calls.values():
        if call["effect"] or call["approval"] or (call["options"] or {}).get("at_most_once"):
            assert bool(logged[call["id"], "call.ended"]) == (call["status"] in FINAL)
        assert logged[call["id"], "call.approved"] >= len((call["approval"] or {}).get("given", ()))
        assert logged[call["id"], "call.resolved"] == bool(call["resolution"])


def one_job_is_active(conversation, jobs):
    waiting = [job for job in jobs if job["status"] not in FINAL]
    assert conversation["open_jobs"] == len(waiting)
    assert [job["blocked_by"] for job in waiting] == [None, *(job["id"] for job in waiting)][: len(waiting)]
    for job in jobs:
        needs = [job["blocked_by"], job["ready_at"], job["owner"], job["waits_for"]]
        assert sum(need is not None for need in needs) == (job["status"] not in FINAL), "stuck, or run twice"
        assert (job["deadline"] is not None) == (
            job in waiting[:1] and set(job["waits_for"] or ()) <= {"tool"}
        )


def unanswered_in(history):
    """The ids that the last message still needs answered. Any other fault in the history fails."""
    expected = []
    for message in history:
        if message["role"] == "tool":
            assert expected and message["tool_call_id"] == expected.pop(0), "an answer to no call"
        else:
            assert not expected, "a call with no answer"
            expected = [call["id"] for call in message.get("tool_calls", ())]
    assert not expected or history[-1]["role"] == "assistant", "a step is half answered"
    return expected


def the_history_is_valid(conversation, jobs, messages):
    active = next((job for job in jobs if job["status"] not in FINAL), None)
    assert [m["position"] for m in messages] == list(range((active or conversation)["message_count"]))
    assert bool(unanswered_in([m["message"] for m in messages])) == bool(active and active["unanswered"])
    # A notice keeps the id of the job that left it.
    order = [m["job_id"] for m in messages if (m["origin"], m["role"]) != ("toolq", "user")]
    assert order == sorted(order, key=order.index), "two jobs' messages are mixed"


def events_with_no_gap(job, rows):
    count = 0
    for row in rows:
        count += len(row["items"])
        assert row["last"] == count, "a gap in the events"
    assert job["event_count"] == count
    events = _items(rows)
    assert [e["event"] for e in events if e["event"].startswith("job.")][-1] == f"job.{job['status']}"
    return events


def the_counters_match(job, calls):
    assert job["call_count"] == len(calls)
    assert (job["waits_for"] or {}) == Counter(_holds_job_for(call) for call in calls if not call["answered"])
    assert job["detached_calls"] == sum(call["detached"] for call in calls)
    assert (job["status"] == "requires_action") == bool({"approval", "result"} & set(job["waits_for"] or ()))


def _holds_job_for(call):
    if call["waits_for"] in ("scheduled", "resume", "to_verify", "verifying", "to_verify_again"):
        return "paused"
    if call["decision"] and call["status"] == "queued" and not (call["attempts"] or call["duplicate_of"]):
        return "paused"
    words = (call["waits_for"] or "").replace("deferred", "result").split("_")
    return next((word for word in words if word in ("approval", "result", "paused")), "tool")


def a_parent_has_heard_all_but_the_news(child, call):
    if call and not child["has_news"]:
        assert Usage(*call["child_usage"] or ()) == Usage(*child["usage_counts"])
        assert (call["waits_for"] is None) == (child["status"] in FINAL) <= (call["status"] in FINAL)
        needs_action = call["waits_for"] in ("agents_approval", "agents_result")
        assert needs_action == (child["status"] == "requires_action")
        assert call["status"] in FINAL or (call["waits_for"] != "agent") == (child["deadline"] is None)
    assert not (call and child["detached_calls"]), "a child detached a call"


def each_request_is_counted_once(job, calls, omissions):
    """A summary here begins with the id of the job that paid for it."""
    requests = job["steps"] + sum(each["summary"].startswith(job["id"]) for each in omissions)
    requests += sum(call["child_usage"][0] // 3 for call in calls if call["child_usage"])
    assert (job["usage_counts"] or [0, 0])[:2] == [3 * requests, 2 * requests]


def no_job_ends_with_a_message_unread(job, inputs, unread, history):
    waiting = [i["position"] + n for i in inputs if not i["joined"] for n in range(i["message_count"])]
    assert [row["position"] for row in unread] == waiting == list(range(job["unread"]))
    assert not (job["unread"] and job["status"] in FINAL and job["message_count"])
    if len(inputs) > 1 and job["status"] == "completed":
        said = [
            each for each in history if "was cancelled" not in str(each["content"]) or each["role"] != "user"
        ]
        assert said[-1]["role"] == "assistant"  # only the notice of a cancelled call may follow its answer


def a_step_happens_once(job, events, history):
    stored = [event for event in events if event["event"] == "step.completed"]
    assert [event["step"] for event in stored] == list(range(1, job["steps"] + 1))
    assert sum(message["role"] == "assistant" for message in history) == job["steps"]
    claims = Counter(event["claim"] for event in events if event["event"].startswith("step."))
    assert set(claims.values()) <= {1}, "a claim was used twice"
    assert history.count({"role": "user", "content": job["id"]}) == (
        job["message_count"] > 0 and job["kind"] == "request"
    )


def a_call_has_one_outcome(job, call, events, history):
    told = [
        event["event"].removeprefix("tool_call.")
        for event in events
        if event.get("call_id") == call["id"] and "status" not in event
    ]
    assert told[-1] == call["status"]
    ends = sum(status in FINAL for status in told) - (
        call["resolution"] is not None and call["resolution"]["by"] != "verify"
    )
    # With no person's word, only a call that was unknown can end again, as `check_change` makes sure.
    assert ends == (call["status"] in FINAL) or (ends == 2 and (call["attempts"] or call["duplicate_of"]))
    assert told.count("in_progress") == len(call["attempts"]) + bool(call["child_job_id"])
    still_open = [attempt for attempt in call["attempts"] if "finished_at" not in attempt]
    assert still_open in ([], call["attempts"][-1:] if call["worker"] else [])
    is_waiting = call["status"] not in FINAL and not still_open
    assert is_waiting == (call["waits_for"] in OPEN_WAITS), "a call neither runs nor waits"
    assert not is_waiting or call["status"] == OPEN_WAITS[call["waits_for"]].status
    assert is_waiting == bool(call["waits"] and call["waits"][-1][0]), "a wait was not stored"

    policy = Policy.from_stored(call["options"] or {})
    at_most_once = policy.is_at_most_once(approved=bool(call["decision"]))
    assert len(call["attempts"]) <= (1 if policy.at_most_once else 1 + policy.retries), "too many attempts"
    if call["answered"] != (call["status"] in FINAL):
        left_to_finish = at_most_once and call["status"] in ("in_progress", "awaiting_result")
        assert call["answered"] and (call["detached"] or left_to_finish or call["waits_for"] in VERIFICATION)
    answers = [m["content"] for m in history if m.get("tool_call_id") == call["model_call_id"]]
    assert answers == ([] if job["unanswered"] and job["steps"] == call["step"] else [call["answer"]])


def _awaits_first_check(call):
    return (
        Policy.from_stored(call["options"]).checked_by_worker and not call["checked"] and not call["approval"]
    )


def _outcome(call):
    return call["status"], call["result"], call["error"], call["answer"]


def _items(rows):
    return [item for row in rows for item in row["items"]]
