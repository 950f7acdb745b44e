"""The order of a conversation's events, which its readers make."""

from functools import partial

from tests.store.rig import ANN, CRASH, DONE, TENANT
from tests.store.test_races import at_once
from toolq.store.calls import attempts, decisions
from toolq.store.conversations import feed
from toolq.store.jobs import turns


def read_on(rig, key, seen):
    """Adds (number, job's id, event) to what has been seen, up to the conversation's end."""
    while True:
        page = feed.read(rig.store, key, seen[-1][0] if seen else 0, 3)
        seen += [(item["number"], job_id, item["event"]) for job_id, items in page.by_job for item in items]
        if not page.more:
            return seen


def is_whole(rig, seen):
    assert [number for number, _, _ in seen] == list(range(1, len(seen) + 1))
    for job_id, rows in rig.snapshot().events.items():
        stored = [item["event"] for row in rows for item in row["items"]]
        assert [event for _, its_job, event in seen if its_job == job_id] == stored
    return True


def test_a_backlog_is_numbered_in_batches(rig):
    jobs = [rig.job_calling(conversation="a")[0] for _ in range(feed.JOBS_AT_ONCE + 2)]
    key = feed.start_watching(rig.store, TENANT, "a", None)
    while (before := feed.events_before(rig.store, key, jobs[-1])) is None:
        pass
    seen = read_on(rig, key, [])
    assert is_whole(rig, seen) and seen[before][1:] == (jobs[-1], "job.queued")
    assert feed.progress(rig.store, [key, "gone"]) == {key: len(seen)}
    rig.submit("a")
    assert feed.progress(rig.store, [key]) == {}


def test_only_jobs_that_may_have_more_events_are_searched(rig):
    def searched():
        assert is_whole(rig, read_on(rig, key, seen))
        return [job["id"] for job in rig.snapshot().jobs.values() if job["in_feed"]]

    first, call_id = rig.job_calling(("send", 1), conversation="a")
    token = rig.start(call_id, "send")
    rig.run(turns.cancel, TENANT, first)
    rig.job_calling(conversation="a")
    key, seen = feed.start_watching(rig.store, TENANT, "a", None), []
    assert searched() == []
    rig.run(attempts.finish, call_id, token, CRASH)
    assert not feed.progress(rig.store, [key]) and searched() == []
    rig.run(decisions.resolve, TENANT, call_id, ANN, DONE)
    assert searched() == []
    running, waiting = rig.submit("a"), rig.submit("a")
    assert searched() == [running, waiting]
    assert feed.read(rig.store, key, len(seen), 1).running.id == running


def test_a_job_that_was_no_longer_searched_is_heard_again(rig):
    _, holder = rig.job_calling(("refund", 1))
    rig.work(holder, "refund", CRASH)
    job_id, _ = rig.job_calling(("refund", 1), conversation="a")
    rig.run(turns.cancel, TENANT, job_id)
    rig.job_calling(conversation="a")
    key = feed.start_watching(rig.store, TENANT, "a", None)
    seen = read_on(rig, key, [])
    rig.run(decisions.resolve, TENANT, holder, ANN, DONE)
    assert read_on(rig, key, seen)[-1][1:] == (job_id, "tool_call.completed")


def test_readers_agree_while_several_jobs_have_events_at_once(rig):
    calls = []
    for _ in range(4):
        _, call_id = rig.job_calling(("plain", 1), conversation="a", detach_after=150)
        calls.append((call_id, rig.start(call_id, "plain")))
        rig.pass_time(200)
        rig.sweep()
        rig.complete(*rig.claim())
    key, readers = feed.start_watching(rig.store, TENANT, "a", None), [[], [], []]
    for pair in (calls[:2], calls[2:]):
        at_once(
            *(partial(rig.run, attempts.finish, *call, DONE) for call in pair),
            *(partial(read_on, rig, key, seen) for seen in readers),
        )
    first, *others = (read_on(rig, key, seen) for seen in readers)
    assert is_whole(rig, first) and others == [first, first]
    assert sum(event == "job.queued" for _, _, event in first) == 8
