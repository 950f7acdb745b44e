"""The worker's recorder on the real store."""

import asyncio
from types import SimpleNamespace

from tests.store.rig import DONE, TOOLS
from toolq.workers.consumer import Task
from toolq.workers.recorder import Recorder


def claim_the_queue(rig, on_claim, on_end=lambda task, outcome: None):
    recorder = Recorder(rig.store, "worker", SimpleNamespace(note_start=lambda task: None, note_end=on_end))
    for delivery in sorted(rig.queues.waiting, key=lambda each: each.call_id):
        recorder.claim(Task(delivery.call_id, TOOLS["send"], delivery), on_claim)
    return recorder


def test_an_outcome_is_stored_though_another_call_of_its_step_runs_on(rig):
    _, quick, slow = rig.job_calling(("send", 1), ("send", 2))

    async def finish_the_first():
        claimed, ended = asyncio.Queue(), asyncio.Queue()
        recorder = claim_the_queue(rig, claimed.put_nowait, lambda task, outcome: ended.put_nowait(task))
        async with asyncio.timeout(30):
            first, _ = await claimed.get(), await claimed.get()
            recorder.finish(first, DONE)
            await ended.get()

    asyncio.run(finish_the_first())
    assert [rig.call(each)["status"] for each in (quick, slow)] == ["completed", "in_progress"]


def test_a_fault_in_starting_one_claim_of_a_batch_starts_no_other_twice(rig):
    _, *call_ids = rig.job_calling(("send", 1), ("send", 2), ("send", 3))
    started = []

    async def claim_all():
        last_started = asyncio.Event()

        def start(attempt):
            started.append(attempt.task.delivery.call_id)
            if started[-1] == call_ids[1]:
                raise RuntimeError("Its process is gone.")
            if started[-1] == call_ids[2]:
                last_started.set()

        claim_the_queue(rig, start)
        await asyncio.wait_for(last_started.wait(), 30)

    asyncio.run(claim_all())
    assert started == call_ids
