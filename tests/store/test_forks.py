"""Where a fork ends, what it keeps, and what happens beside a long one."""

from dataclasses import replace

import pytest

from tests.store import invariants
from tests.store.rig import ANN, TENANT, submission_of
from toolq.core.errors import Refused
from toolq.core.message import Message
from toolq.store.calls import decisions
from toolq.store.jobs import forks, omissions, submission, turns
from toolq.store.jobs.omissions import Kind, Omission
from toolq.store.queries import reads
from toolq.store.upkeep import deletion, erasure, pruning


def start(rig, name="copy", **where):
    return forks.fork(rig.store, forks.Fork(tenant=TENANT, source_id="a", conversation_id=name, **where))


def history(rig, name):
    found = reads.list_messages(rig.store, TENANT, name, -1, 1000)
    return found and [entry.message for entry in found]


def code_of(action):
    with pytest.raises(Refused) as refused:
        action()
    return refused.value.code


@pytest.fixture
def long_history(rig, monkeypatch):
    monkeypatch.setattr(forks, "BATCH_MESSAGES", 2)
    for _ in range(3):
        rig.job_calling(conversation="a", user="ann")


def test_after_a_job_it_has_the_follow_ups_that_came_straight_after_it(rig):
    first, *calls = rig.job_calling(("wire", 1), ("wire", 2), ("wire", 3), conversation="a", detach_after=500)
    rig.complete(*rig.claim())
    for call_id in calls[:2]:
        rig.run(decisions.reject, TENANT, call_id, ANN, None)
    list(start(rig, "early", after_job=first))
    assert calls[0] in history(rig, "early")[-1]["content"]

    for _ in range(2):
        rig.complete(*rig.claim())
    so_far = history(rig, "a")
    rig.job_calling(conversation="a")
    rig.run(decisions.reject, TENANT, calls[2], ANN, None)
    list(start(rig, "late", after_job=first))
    assert history(rig, "late") == so_far


def test_it_ends_at_a_jobs_edge_and_never_in_an_open_call(rig):
    [first] = rig.job_calling(conversation="a")
    two = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go."}]
    second = rig.run(submission.submit, replace(submission_of("a"), messages=Message.from_client(two)))
    skipped = rig.submit("a")
    rig.run(turns.cancel, TENANT, skipped)
    rig.complete(*rig.claim())
    running, _ = rig.job_calling(("wire", 1), conversation="a")
    waiting = rig.submit("a")
    for job, lengths in {
        first: (0, 2),
        second: (2, 5),
        skipped: (5, 5),
        running: (5, 6),
        waiting: (6, 6),
    }.items():
        for side, length in zip(("before_job", "after_job"), lengths, strict=True):
            assert list(start(rig, job + side, **{side: job})) == []
            assert history(rig, job + side) == history(rig, "a")[:length]
    list(start(rig))
    assert history(rig, "copy") == history(rig, "a")[:6]


def test_it_keeps_the_summaries_before_its_end(rig):
    rig.job_calling(conversation="a")
    second = rig.submit("a")
    [job] = rig.claim()
    made = [Omission(Kind.SUMMARIZED, 1, summary="Early."), Omission(Kind.SUMMARIZED, 3, summary="Late.")]
    rig.run(omissions.record, job.id, job.claim, made)
    list(start(rig, before_job=second))
    [key] = rig.snapshot().conversations.keys() - {job.conversation_key}
    assert omissions.in_force(rig.store, key, 0) == made[:1]


@pytest.mark.parametrize("private", [None, False, True])
def test_it_keeps_the_owner_and_the_writers(rig, private):
    rig.job_calling(conversation="a", user="ann", private=private)
    list(start(rig))
    assert code_of(lambda: rig.submit("copy", user="bo", private=private is False)) == "wrong_user"
    list(erasure.erase_user(rig.store, TENANT, "ann"))
    assert not rig.snapshot().messages


def test_a_long_one_is_hidden_until_it_is_whole_and_holds_up_no_job(rig, long_history):
    before, copying = history(rig, "a"), start(rig)
    for _ in copying:
        assert history(rig, "copy") is None
        rig.job_calling(conversation="a", user="ann")
    assert history(rig, "copy") == before and len(history(rig, "a")) == 10
    invariants.check(rig.snapshot())


@pytest.mark.parametrize(
    ("meanwhile", "code", "left"),
    [
        (lambda rig: rig.run(deletion.delete_conversation, TENANT, "a"), "not_found", 0),
        (lambda rig: list(erasure.erase_user(rig.store, TENANT, "ann")), "not_found", 0),
        (lambda rig: rig.submit("copy"), "conversation_exists", 2),
    ],
)
def test_one_that_cannot_be_finished_leaves_nothing(rig, long_history, meanwhile, code, left):
    next(copying := start(rig))
    meanwhile(rig)
    assert code_of(lambda: list(copying)) == code
    assert len(rig.snapshot().conversations) == len(rig.snapshot().messages) == left


def test_one_with_no_job_is_pruned_by_age_and_so_is_what_a_crash_left(rig, long_history):
    next(start(rig, "crashed"))
    for name in ("unused", "used"):
        list(start(rig, name))
    rig.submit("a", user="ann"), rig.submit("used", user="ann")
    rig.pass_time(1000)
    list(start(rig, "young"))
    for dry_run in (True, False):
        *_, tally = pruning.prune(rig.store, 500, dry_run=dry_run, batch=1)
        assert tally.conversations == 2
    assert [name for name in ("unused", "used", "young") if history(rig, name)] == ["used", "young"]
    assert len(rig.snapshot().messages) == 3


@pytest.mark.parametrize("private", [None, False, True])
def test_a_fork_of_a_childs_conversation_is_as_private_as_its_tree(rig, private):
    rig.job_calling(("helper", 1), agents=True, user="ann", private=private)
    [child] = rig.claim()
    list(
        forks.fork(
            rig.store, forks.Fork(tenant=TENANT, source_id=child.conversation_id, conversation_id="copy")
        )
    )
    rig.submit("copy", user="ann")
    if private is not False:
        assert code_of(lambda: rig.submit("copy", user="bo")) == "wrong_user"
    else:
        rig.submit("copy", user="bo")
