from tests.store.rig import LIFETIME, TENANT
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
