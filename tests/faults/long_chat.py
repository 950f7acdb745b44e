"""One conversation with `compact` that goes on through a whole chaos run."""

import time
from itertools import pairwise

import httpx2

from tests.faults.load import FINAL, PATIENCE, Customer, Order
from tests.harness import unique
from toolq.orchestrator.loop import summaries
from toolq.testing import Turn
from toolq.testing.replies import INPUT_TOKENS

WINDOW = 1000


class Talker(Customer):
    """Its summaries are slow and frequent, so that many faults meet one under way."""

    def shop(self, closing_time):
        self._conversation, self._orders = unique(), []
        self._site.model.script(Turn(text="They talked.", delay=1), prompt=summaries.INSTRUCTIONS)
        with httpx2.Client(timeout=5, trust_env=False) as self._http:
            while not closing_time.is_set():
                self._orders.append(self._take_a_turn())
        return self._orders

    def _take_a_turn(self):
        self._give_up_at = time.monotonic() + PATIENCE
        prompt = self._site.model.script("[]", prompt=f"{unique()} {'talk ' * 120}")
        settings = {"conversation_id": self._conversation, "max_context_tokens": WINDOW, "compact": True}
        body = {"input": prompt, "tools": [], **settings}
        job = self._ask("POST", "/v1/jobs", json=body, headers={"idempotency-key": unique()})
        while job["status"] not in FINAL:
            job = self._ask("GET", f"/v1/jobs/{job['id']}?wait=2")
        return Order([], cancelled=False, job_id=job["id"])

    def audit(self):
        """A fault may have a summary written and paid for again. Each turn is still summarized once."""
        jobs = [self._site.job({"id": order.job_id}) for order in self._orders]
        extra = sum(job["usage"]["input_tokens"] // INPUT_TOKENS - job["steps"] for job in jobs)
        rows = self._site.sql("SELECT position FROM toolq_omissions WHERE kind = 'summarized' ORDER BY 1")
        ends = [position for (position,) in rows]
        # Each frees half of the window, which is more than one turn's two messages.
        are_apart = all(later - earlier > 2 for earlier, later in pairwise(ends))
        if are_apart and len(ends) <= extra and (ends or len(jobs) < 10):
            return []
        return [f"{len(jobs)} turns have summaries up to {ends}, and paid for {extra} that are no step"]
