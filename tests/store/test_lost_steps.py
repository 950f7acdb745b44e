from sqlalchemy import update

from tests.store.test_charges import claim, submit
from toolq.database.sql import Sql
from toolq.store.engine.tables import jobs
from toolq.store.jobs import steps


def test_a_step_whose_orchestrators_keep_dying_waits_longer_and_then_fails(rig):
    submit(rig)
    for _ in range(8):  # A deploy hands a step back, which does not count.
        [job] = claim(rig)
        assert rig.run(steps.give_back, job.id, job.claim)
    waits = []
    while claimed := claim(rig):
        assert rig.run(steps.take_back, job.id, claimed[0].claim)
        assert not rig.run(steps.take_back, job.id, claimed[0].claim)
        if (stored := rig.snapshot().jobs[job.id])["ready_at"]:
            waits.append(stored["ready_at"] - stored["claimed_at"])
            rig.run(lambda tx: tx.write(Sql(update(jobs).values(ready_at=1))()))
    assert len(waits) == 5 and waits[1:] == sorted(waits[1:]) and waits[-1] >= 120
    assert (stored["status"], stored["error"]["code"]) == ("failed", "orchestrator_lost")
    assert "6 times" in stored["error"]["message"]


def test_a_loop_passes_over_the_tenants_that_it_has_no_room_for(rig):
    submit(rig)
    [tenant] = {job["tenant"] for job in rig.snapshot().jobs.values()}
    for skipped, count in (([tenant], 0), (["another"], 1)):
        _, claims = rig.run(steps.complete_and_claim, [], "loop", 9, "", lambda job: 0, 0, skipped)
        assert len(claims) == count
