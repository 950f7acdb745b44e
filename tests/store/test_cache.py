import pytest

from tests.store.rig import CRASH, DONE, LIFETIME, TENANT
from toolq.store.calls import attempts
from toolq.store.jobs import turns
from toolq.store.upkeep import deletion


def is_cached(rig, order=1, **fields):
    _, call_id = rig.job_calling(("lookup", order), **fields)
    return rig.snapshot().calls[call_id]["cached"]


def test_a_result_answers_only_equal_arguments_of_the_same_tenant_and_user_for_its_lifetime(rig):
    rig.work(rig.job_calling(("lookup", 1))[1], "lookup")
    assert is_cached(rig)
    assert not any([is_cached(rig, order=2), is_cached(rig, tenant="other"), is_cached(rig, user="ann")])
    rig.pass_time(LIFETIME)
    assert not is_cached(rig)


def test_a_deleted_result_answers_nothing(rig):
    job_id, call_id = rig.job_calling(("lookup", 1), conversation="chat")
    rig.work(call_id, "lookup")
    rig.run(turns.cancel, TENANT, job_id)
    rig.run(deletion.delete_conversation, TENANT, "chat")
    assert not is_cached(rig)


@pytest.mark.parametrize("outcome", [DONE, CRASH])
def test_a_call_that_may_have_changed_something_ends_only_its_users_entries(rig, outcome):
    for user in ("ann", "bob"):
        rig.work(rig.job_calling(("lookup", 1), user=user)[1], "lookup")
    rig.work(rig.job_calling(("lookup", 2), user="bob")[1], "lookup")
    rig.work(rig.job_calling(("send", 1), user="ann")[1], "send", outcome)
    assert (is_cached(rig, user="ann"), is_cached(rig, user="bob")) == (False, True)


def test_with_no_user_a_change_ends_what_its_conversation_read_and_what_it_would_get(rig):
    rig.work(rig.job_calling(("lookup", 2))[1], "lookup")
    job_id, read, write = rig.job_calling(("lookup", 1), ("send", 1), conversation="chat")
    rig.work(read, "lookup")
    rig.work(write, "send")
    rig.run(turns.cancel, TENANT, job_id)
    assert is_cached(rig, order=2)
    assert not is_cached(rig, order=1) and not is_cached(rig, order=2, conversation="chat")


def test_a_read_that_a_change_overtook_is_not_kept(rig):
    _, read, write = rig.job_calling(("lookup", 1), ("send", 1), user="ann")
    token = rig.start(read, "lookup")
    rig.work(write, "send")
    rig.run(attempts.finish, read, token, DONE)
    assert not is_cached(rig, user="ann")
