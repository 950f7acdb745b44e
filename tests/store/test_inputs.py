"""What enters a conversation, while it waits and once it has joined the history."""

from dataclasses import replace

import pytest

from tests.store import invariants
from tests.store.rig import TENANT, submission_of
from toolq.core.errors import Refused
from toolq.core.message import Message, Origin
from toolq.store.conversations import inputs
from toolq.store.engine.locks import lock_job
from toolq.store.jobs import submission, turns
from toolq.store.queries import inputs as queries
from toolq.store.upkeep import deletion


def say(rig, *bodies, **fields):
    bodies = [{"role": "user", "content": body} if isinstance(body, str) else body for body in bodies]
    asked = replace(submission_of("chat", **fields), messages=Message.from_client(bodies))
    return rig.run(submission.submit, asked)


def history(rig):
    rows = rig.snapshot()
    [key] = rows.conversations
    return rows.messages[key]


def listed(rig, after=0, from_job=None):
    page = queries.read_page(rig.store, TENANT, "chat", from_job, after, 100)
    texts = queries.texts_of(rig.store, page)
    return [(each.kind, each.start, text) for each, text in zip(page, texts, strict=True)]


def test_inputs_are_listed_as_they_came_with_their_last_user_messages(rig):
    running, _ = rig.job_calling(("wire", 1), conversation="chat")
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x" * 9000}}]}
    queued = say(rig, "Old.", {"role": "assistant", "content": "Yes."}, "See:", picture)
    say(rig, "Stop.", if_busy="steer")
    assert listed(rig, after=1) == [("job", None, "See:\n\n[image_url]"), ("steer", None, "Stop.")]
    rig.run(turns.cancel, TENANT, running)
    assert listed(rig) == [("job", 0, running), ("job", 7, "See:\n\n[image_url]"), ("steer", 3, "Stop.")]
    assert listed(rig, from_job=queued) == [("job", 7, "See:\n\n[image_url]")]
    assert [(m["role"], m["origin"], m["tool_name"]) for m in history(rig)[:6]] == [
        ("user", "user", None),
        ("assistant", "model", None),
        ("tool", "tool", "wire"),
        ("user", "user", None),
        ("user", "user", None),
        ("assistant", "user", None),
    ]


def test_no_more_bytes_wait_for_a_job_than_the_limit(rig):
    rig.job_calling(("wire", 1), conversation="chat")
    steer = {"if_busy": "steer", "most_unread_bytes": 1000}
    say(rig, "x" * 600, **steer)
    with pytest.raises(Refused, match="TOOLQ_MAX_BODY_BYTES"):
        say(rig, "y" * 600, **steer)
    say(rig, "short", **steer)
    assert [text for *_, text in listed(rig, after=1)] == ["x" * 600, "short"]


def test_a_notice_comes_before_the_next_turn_and_starts_no_job(rig):
    [first] = rig.job_calling(conversation="chat")
    rig.run(lambda tx: inputs.leave_notice(tx, lock_job(tx, first, with_conversation=True), "Note."))
    assert len(history(rig)) == 2 and not rig.claim()
    later = rig.submit("chat")
    assert [m["message"]["content"] for m in history(rig)] == [first, "Done.", "Note.", later]
    assert rig.snapshot().jobs[later]["turn_start"] == 3


def test_what_never_joined_can_be_replayed_and_goes_with_its_conversation(rig):
    running = rig.submit("chat")
    queued = rig.submit("chat")
    rig.run(turns.cancel, TENANT, queued)
    rig.run(turns.cancel, TENANT, running)
    rig.run(lambda tx: inputs.leave_notice(tx, lock_job(tx, running, with_conversation=True), "Note."))
    invariants.check(rig.snapshot())
    given = queries.input_of(rig.store, queries.job_as_given(rig.store, TENANT, queued))
    assert given == [Message.prompt(queued, Origin.USER)]
    rig.run(deletion.delete_conversation, TENANT, "chat")
    assert not any(vars(rig.snapshot()).values())
