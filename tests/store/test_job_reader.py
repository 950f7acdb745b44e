import asyncio
from contextlib import closing

from tests.store.rig import TENANT
from toolq.orchestrator.api.job_reader import JobReader
from toolq.orchestrator.runtime import StoreThreads


def test_jobs_asked_for_together_share_reads_and_each_gets_only_its_own(rig, monkeypatch):
    own = {
        rig.job_calling(*[("plain", n) for n in range(count % 3 + 1)])[0]: count % 3 + 1
        for count in range(40)
    }
    others = rig.job_calling(("plain", 1), tenant="other")[0]
    missing, reads, read_all = [others, "job_0", "job_\0", "job_\ud800"], [], rig.store.read_all
    monkeypatch.setattr(rig.store, "read_all", lambda queries: reads.append(1) or read_all(queries))

    async def read_together():
        with closing(StoreThreads(rig.store, "api", 2)) as threads:
            reader = JobReader(threads)
            given_up = asyncio.create_task(reader.read(TENANT, others))
            asked = asyncio.gather(*(reader.read(TENANT, each) for each in [*own, *missing]))
            await asyncio.sleep(0)
            given_up.cancel()
            return await asked

    found = asyncio.run(read_together())
    assert found[40:] == [None] * 4 and len(reads) == 2
    shown = [(job.id, [call.job_id for call in calls]) for job, calls in found[:40]]
    assert shown == [(job_id, [job_id] * count) for job_id, count in own.items()]
