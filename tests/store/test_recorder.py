"""The worker's recorder on the real store."""

import asyncio

from tests.store.rig import DONE, TOOLS
from toolq.workers.recorder import Recorder
from toolq.workers.tasks import Call


def claim_the_queue(rig, on_claim):
    recorder = Recorder(rig.store, "worker")
    for delivery in sorted(rig.queues.waiting, key=lambda each: each.call_id):
        recorder.claim(Call(TOOLS["send"], delivery), on_claim)
    return recorder


def test_an_outcome_is_stored_though_another_call_of_its_step_runs_on(rig):
    _, quick, slow = rig.job_calling(("send", 1), ("send", 2))

    async def finish_the_first():
        claimed = asyncio.Queue()
        recorder = claim_the_queue(rig, claimed.put_nowait)
        async with asyncio.timeout(30):
            first, _ = await claimed.get(), await claimed.get()
            recorder.finish(first, DONE)
            assert await first.call.outcome == DONE

    asyncio.run(finish_the_first())
    assert [rig.call(each)["status"] for each in (quick, slow)] == ["completed", "in_progress"]


def test_a_fault_in_starting_one_claim_of_a_batch_starts_no_other_twice(rig):
    _, *call_ids = rig.job_calling(("send", 1), ("send", 2), ("send", 3))
    started = []

    async def claim_all():
        last_started = asyncio.Event()

        def start(attempt):
            started.append(attempt.call.delivery.call_id)
            if started[-1] == call_ids[1]:
                raise RuntimeError("Its process is gone.")
            if started[-1] == call_ids[2]:
                last_started.set()

        claim_the_queue(rig, start)
        await asyncio.wait_for(last_started.wait(), 30)

    asyncio.run(claim_all())
    assert started == call_ids
