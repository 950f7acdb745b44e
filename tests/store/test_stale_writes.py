"""The shortest story of each guard against a process that was taken for dead, or a message that was lost."""

from tests.store.rig import DONE, WORKER_LOST
from toolq.core.outcome import Success
from toolq.store.calls import attempts
from toolq.store.jobs import steps


def test_a_late_result_does_not_close_the_attempt_that_replaced_its_own(rig):
    _, call_id = rig.job_calling(("plain", 1))
    old = rig.start(call_id, "plain")
    rig.run(attempts.finish, call_id, old, WORKER_LOST, taken_over=True)
    new, before = rig.start(call_id, "plain"), rig.snapshot()

    assert not rig.run(attempts.finish, call_id, old, Success("late"))
    assert rig.snapshot() == before
    assert rig.run(attempts.finish, call_id, new, DONE)


def test_a_late_reply_is_not_stored_under_the_claim_that_replaced_its_own(rig):
    rig.submit()
    [old] = rig.claim()
    rig.run(steps.give_back, old.id, old.claim)
    [new], before = rig.claim(), rig.snapshot()

    assert not rig.complete(old, ("send", 1))
    assert rig.snapshot() == before
    assert rig.complete(new)


def test_a_lost_message_is_sent_again_and_one_that_is_only_waiting_is_not(rig):
    _, lost, waiting = rig.job_calling(("plain", 1), ("send", 1))
    del rig.queues.waiting[0]
    for _ in range(2):
        rig.pass_time(100)
        rig.sweep()
        assert [message.call_id for message in rig.queues.waiting] == [waiting, lost]
