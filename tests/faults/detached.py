"""In a chaos run, a customer whose slow calls are detached. Each must start exactly one job."""

import time
from contextlib import suppress

import httpx2

from tests.faults.deployment import history_is_whole
from tests.faults.load import PATIENCE, Customer, never_right
from tests.harness import unique
from toolq.testing import call

USER = "impatient"


class ImpatientCustomer(Customer):
    def shop(self, closing_time):
        job_ids = []
        with httpx2.Client(timeout=5, trust_env=False) as self._http, suppress(TimeoutError):
            while not closing_time.is_set():
                self._give_up_at = time.monotonic() + PATIENCE
                slow = [
                    call(name, key=unique(), seconds=1)
                    for name in self._dice.sample(["persist", "awaited", "charge"], 2)
                ]
                body = {"input": self._site.model.script(slow, "Noted."), "detach_after": 0.2, "user": USER}
                job = self._ask("POST", "/v1/jobs", json=body, headers={"idempotency-key": unique()})
                job_ids.append(job["id"])
                self._ask("GET", f"/v1/jobs/{job['id']}?wait=2")
                closing_time.wait(1)
        return job_ids


def audit_detached(site, job_ids):
    def as_it_should_be(job_id):
        first = site.job({"id": job_id})
        jobs = site.get("/v1/jobs", conversation_id=first["conversation_id"])["data"]
        detached = sorted(each["id"] for each in first["tool_calls"] if each["detached"])
        return (
            all(job["status"] == "completed" for job in jobs)
            and sorted(job["follows"] for job in jobs if job["id"] != job_id) == detached
            and history_is_whole(site.messages(first))
        )

    return {"wrong follow-ups": never_right(job_ids, as_it_should_be)}
