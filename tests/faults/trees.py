"""In a chaos run, a customer whose jobs are trees of sub-agents, some cancelled as their children end."""

import time
from contextlib import suppress

import httpx2

from tests.faults.deployment import history_is_whole
from tests.faults.load import FINAL, PATIENCE, Customer, count_starts, never_right, read_ledger
from tests.harness import unique
from toolq.testing import call, delegate

USER = "delegator"
STEP_TOKENS = 110


class DelegatingCustomer(Customer):
    def shop(self, closing_time):
        """Gives each tree's top job, and whether it was cancelled."""
        trees = {}
        with httpx2.Client(timeout=5, trust_env=False) as self._http, suppress(TimeoutError):
            while not closing_time.is_set():
                self._give_up_at = time.monotonic() + PATIENCE
                prompt = self._site.model.script(self._calls(levels=2), "Done.")
                body = {"input": prompt, "agent": "clerk", "user": USER}
                job = self._ask("POST", "/v1/jobs", json=body, headers={"idempotency-key": unique()})
                trees[job["id"]] = self._dice.random() < 0.3
                if trees[job["id"]]:
                    time.sleep(self._dice.random())
                    job = self._ask("POST", f"/v1/jobs/{job['id']}/cancel")
                while job["status"] not in FINAL:
                    for asked in self._ask(
                        "GET", f"/v1/tool-calls?tree={job['id']}&status=awaiting_approval"
                    )["data"]:
                        self._ask("POST", f"/v1/tool-calls/{asked['id']}/approve")
                    job = self._ask("GET", f"/v1/jobs/{job['id']}?wait=2")
        return trees

    def _calls(self, levels):
        name = self._dice.choice(["persist", "awaited", "charge", "gated"])
        own = call(name, key=unique(), seconds=self._dice.choice([0, 0.2]))
        return [own, *(delegate("clerk", self._calls(levels - 1)) for _ in range(2 if levels else 0))]


def audit_trees(site, trees):
    def jobs_from(job_id):
        job = site.job({"id": job_id})
        children = [each["child_job_id"] for each in job["tool_calls"] if each["child_job_id"]]
        return [job, *(below for child in children for below in jobs_from(child))]

    def as_it_should_be(job_id):
        jobs = jobs_from(job_id)
        calls = [each for job in jobs for each in job["tool_calls"]]
        charges.update(c["arguments"]["key"] for c in calls if c["name"] == "charge")
        # A reply that came too late to be a step was paid for all the same.
        [(stored, replies)] = site.sql(
            "SELECT count(DISTINCT id), count(steps.usage_counts) FROM toolq_jobs "
            "LEFT JOIN toolq_steps AS steps ON job_id = id WHERE %s IN (id, root_job_id)",
            job_id,
        )
        whole = [job["status"] for job in jobs] == ["completed"] * 7 and all(
            each["result"] == "Done." for each in calls if each["child_job_id"]
        )
        return (
            (whole or trees[job_id])
            and stored == len(jobs)
            and all(each["status"] in FINAL for each in (*jobs, *calls))
            and jobs[0]["usage"]["total_tokens"] == STEP_TOKENS * replies
            and all(history_is_whole(site.messages(job)) for job in jobs)
        )

    charges = set()
    wrong = never_right(trees, as_it_should_be)
    starts = count_starts(read_ledger(site))
    return {"wrong trees": wrong + [f"{key} was charged twice" for key in charges if starts[key] > 1]}
