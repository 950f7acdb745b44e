"""A job's first step may be claimed by the commit that accepts it."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.harness import unique, until
from toolq.testing import Turn


def times_of(stack, job):
    return {each["event"]: each["data"].get("at") for each in stack.events(job)}


def test_a_loop_with_room_claims_a_job_as_it_is_accepted(stack):
    def is_claimed_at_once():
        times = times_of(stack, stack.run("Done."))
        return times["job.queued"] == times["job.in_progress"]

    assert until(is_claimed_at_once)  # A loop that has just had a full batch lets waiting jobs go first.


def test_requests_that_race_with_one_key_ask_the_model_once(stack):
    prompt, headers = stack.model.script("Done."), {"idempotency-key": unique()}

    def submit(_):
        return stack.api.post("/v1/jobs?wait=30", json={"input": prompt}, headers=headers).json()

    with ThreadPoolExecutor(12) as threads:
        jobs = list(threads.map(submit, range(12)))
    assert len({(job["id"], job["output"]) for job in jobs}) == 1
    assert len(stack.model.requests(prompt)) == 1


def test_new_jobs_keep_to_the_loops_concurrency_and_pass_no_waiting_job(deploy, postgres):
    stack, gate = deploy(postgres.new_database(), workers=0), threading.Event()
    stack.orchestrators.pop().destroy()
    stack.start_orchestrator("--concurrency", 2)
    with ThreadPoolExecutor(8) as threads:
        early = list(threads.map(lambda _: stack.submit(Turn(text="Done.", gate=gate)), range(16)))
    until(lambda: sum(len(stack.requests(job)) for job in early) >= 2)
    assert [stack.job(job)["status"] for job in early].count("in_progress") == 2

    gate.set()
    late = [stack.submit("Done.") for _ in range(16)]
    began = [times_of(stack, job)["job.in_progress"] for job in early + late]
    assert max(began[:16]) <= min(began[16:])
    assert {len(stack.requests(job)) for job in early + late} == {1}
