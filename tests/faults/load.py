"""The load of a chaos run, and the audit of what came of it."""

import json
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

import httpx2

from tests.faults.deployment import history_is_whole
from tests.harness import unique
from toolq.testing import RESULTS, Turn, call

PATIENCE = 120
"""Seconds after which a job that has not ended counts as lost."""
FINAL = ("completed", "failed", "cancelled")
PERSISTENT = ("persist", "awaited", "threaded")
"""One isolated tool and two shared ones."""
NEVER_TWICE = ("charge", "refund")
MOST_NARROW_CALLS = 2


@dataclass
class Order:
    steps: list[list[object]]
    cancelled: bool
    job_id: str | None = None
    approved: set[str] = field(default_factory=set)


class Customer:
    """Submits one job after another, a few to a conversation, and decides on their calls.

    Other kinds of customer give a `user`, and have audits of their own.
    """

    def __init__(self, site, ports, seed):
        self._site, self._ports, self._dice = site, list(ports), random.Random(seed)

    def shop(self, closing_time):
        orders = []
        with httpx2.Client(timeout=5, trust_env=False) as self._http:
            while not closing_time.is_set():
                if len(orders) % 3 == 0:
                    conversation = unique()
                steps = [
                    [self._any_call(len(orders)) for _ in range(self._dice.randint(1, 3))]
                    for _ in range(self._dice.randint(1, 3))
                ]
                orders.append(Order(steps, cancelled=self._dice.random() < 0.15))
                with suppress(TimeoutError):  # the audit counts it as lost
                    self._see_through(orders[-1], conversation, self._dice.random())
        return orders

    def _any_call(self, number):
        name = self._dice.choice([*PERSISTENT, "charge", "refund", "narrow", "metered"])
        if name == "refund":  # customers race for the same few effects
            return call(name, key=f"order-{number}-{self._dice.randrange(3)}", seconds=0.3)
        then = self._dice.choice(["ok", "ok", "raise,ok"]) if name in PERSISTENT else "ok"
        return call(name, key=unique(), seconds=self._dice.choice([0, 0, 0.2, 1]), then=then)

    def _see_through(self, order, conversation, whim):
        self._give_up_at = time.monotonic() + PATIENCE
        prompt = self._site.model.script(*(Turn(calls=step, delay=0.1) for step in order.steps), RESULTS)
        body = {"input": prompt, "conversation_id": conversation}
        job = self._ask("POST", "/v1/jobs", json=body, headers={"idempotency-key": unique()})
        order.job_id = job["id"]
        if order.cancelled:
            time.sleep(whim)
            job = self._ask("POST", f"/v1/jobs/{job['id']}/cancel")
        while job["status"] not in FINAL:
            for asked in job["tool_calls"]:
                if asked["status"] == "awaiting_approval":
                    if approves := whim < 0.8:
                        order.approved.add(asked["arguments"]["key"])
                    self._ask("POST", f"/v1/tool-calls/{asked['id']}/{'approve' if approves else 'reject'}")
            job = self._ask("GET", f"/v1/jobs/{job['id']}?wait=2")

    def _ask(self, method, path, **options):
        """As behind a load balancer: a request that fails is sent again, to the other orchestrator."""
        while time.monotonic() < self._give_up_at:
            self._ports.reverse()
            with suppress(httpx2.TransportError):
                reply = self._http.request(method, f"http://127.0.0.1:{self._ports[0]}{path}", **options)
                if reply.status_code != 503:
                    assert reply.is_success, f"{method} {path}: {reply.text}"
                    return reply.json()
            time.sleep(0.1)
        raise TimeoutError


def read_ledger(site):
    return [json.loads(line) for line in (site.folder / "ledger").read_text().split("\n")[:-1]]


def count_starts(ledger):
    return Counter(entry["key"] for entry in ledger if entry["what"] == "start")


def never_right(things, is_right):
    """Those that do not come right in time. Each is looked at only until it has."""
    give_up_at = time.monotonic() + PATIENCE
    wrong = [each for each in things if not is_right(each)]
    while wrong and time.monotonic() < give_up_at:
        time.sleep(0.5)
        wrong = [each for each in wrong if not is_right(each)]
    return wrong


def audit(site, orders):
    """What went wrong, by kind. The tools' own ledger is the witness, and not toolq's records."""
    ledger = read_ledger(site)
    starts = count_starts(ledger)
    returned = {f"{entry['key']}:{entry['attempt']}" for entry in ledger if entry["what"] == "end"}
    keys = {(c.name, c.arguments["key"]) for order in orders for step in order.steps for c in step}
    approved = set().union(*(order.approved for order in orders))

    lost, wrong, broken, calls, last_jobs = [], [], list(site.model.refused), [], {}
    for order in orders:
        job = order.job_id and site.job({"id": order.job_id})
        if not job or job["status"] not in FINAL:
            lost.append(job or "a job that was never accepted")
            continue
        calls += job["tool_calls"]
        if not _ended_rightly(order, job, returned):
            wrong.append(job)
        last_jobs[job["conversation_id"]] = job
    broken += [chat for chat, job in last_jobs.items() if not history_is_whole(site.messages(job))]
    refunded = {key for name, key in keys if name == "refund" and starts[key]}
    wrong += [f"{key} ran with no approval" for key in refunded - approved]
    if (most := _most_at_once([each for each in calls if each["name"] == "narrow"])) > MOST_NARROW_CALLS:
        wrong.append(f"{most} attempts of `narrow` were open at once")
    if (stored := site.sql('SELECT count(*) FROM toolq_jobs WHERE "user" IS NULL')[0][0]) > len(orders):
        wrong.append(f"{len(orders)} submissions made {stored} jobs")
    twice = [key for name, key in keys if name in NEVER_TWICE and starts[key] > 1]
    return {"lost": lost, "wrong": wrong, "effects twice": twice, "broken histories": broken}


def _ended_rightly(order, job, returned):
    if job["status"] != "completed":
        return job["status"] == "cancelled" and order.cancelled
    asked, answers = [each for step in order.steps for each in step], json.loads(job["output"])
    return len(asked) == len(answers) == len(job["tool_calls"]) and all(
        _is_right(*each, returned) for each in zip(asked, answers, job["tool_calls"], strict=True)
    )


def _is_right(asked, answer, stored, returned):
    if not answer.startswith("{"):
        attempt = 1 if stored["duplicate_of"] else len(stored["attempts"])
        return answer == stored["result"] == f"{asked.arguments['key']}:{attempt}" and answer in returned
    match asked.name, json.loads(answer)["error"]:
        case ("charge" | "refund", "outcome_unknown") | ("refund", "rejected"):
            return True
        case "narrow" | "metered", "worker_lost":
            return len(stored["attempts"]) == 3
    return False


def _most_at_once(calls):
    attempts = [attempt for each in calls for attempt in each["attempts"] if attempt["finished_at"]]
    changes = [(a["started_at"], 1) for a in attempts] + [(a["finished_at"], -1) for a in attempts]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
