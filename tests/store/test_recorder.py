"""The worker's recorder on the real store."""

import asyncio
from types import SimpleNamespace

from tests.store.rig import TOOLS
from toolq.workers.consumer import Task
from toolq.workers.recorder import Recorder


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

        flower = SimpleNamespace(note_start=lambda task: None, note_end=lambda task, outcome: None)
        recorder = Recorder(rig.store, "worker", flower)
        for delivery in sorted(rig.queues.waiting, key=lambda each: each.call_id):
            recorder.claim(Task(delivery.call_id, TOOLS["send"], delivery), start)
        await asyncio.wait_for(last_started.wait(), 30)

    asyncio.run(claim_all())
    assert started == call_ids
