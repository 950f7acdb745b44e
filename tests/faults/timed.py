"""In a chaos run, a customer with schedules, jobs and payments that wait, and transactions of its own."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import httpx2
import psycopg

from tests.faults.load import FINAL, PATIENCE, Customer, count_starts, never_right, read_ledger
from tests.harness import unique
from toolq import Client
from toolq.testing import call

_SCHEDULES = {"chaos-2": 2, "chaos-3": 3}


@dataclass
class TimedOrder:
    key: str
    job_id: str
    not_before: float
    committed: bool | None
    """None if the connection broke during the commit."""


class TimedCustomer(Customer):
    def shop(self, closing_time):
        orders = []
        with httpx2.Client(timeout=5, trust_env=False) as self._http, Client(self._site.url) as client:
            self._put_schedules(paused=False)
            while not closing_time.wait(self._dice.uniform(0.2, 1)):
                with suppress(psycopg.OperationalError), psycopg.connect(self._site.direct_url) as connection:
                    self._order(client, connection, orders)
            self._put_schedules(paused=True)
        return orders

    def _put_schedules(self, paused):
        self._give_up_at = time.monotonic() + PATIENCE
        for name, every in _SCHEDULES.items():
            job = {"input": self._site.model.script("Fired."), "user": "scheduled"}
            self._ask("PUT", f"/v1/schedules/{name}", json={"every": every, "job": job, "paused": paused})

    def _order(self, client, connection, orders):
        now, key = datetime.now(UTC), unique()
        run_at, due = (now + timedelta(seconds=self._dice.choice([0, 2, 8])) for _ in range(2))
        prompt = self._site.model.script(call("pay_when_due", key=key, due=due.isoformat()), "Done.")
        job = client.submit(prompt, user="timed", run_at=run_at, within=connection)
        orders.append(order := TimedOrder(key, job.id, max(run_at, due).timestamp(), committed=False))
        time.sleep(self._dice.choice([0, 0, 1]))
        if self._dice.random() < 0.3:
            connection.rollback()
        else:
            order.committed = None
            connection.commit()
            order.committed = True


def audit_timed(site, orders):
    def read(order):
        reply = site.api.get(f"/v1/jobs/{order.job_id}")
        return None if reply.status_code == 404 else reply.json()

    def has_ended(order):
        return job["status"] in FINAL if (job := read(order)) else not order.committed

    wrong = [f"{order.job_id} is lost" for order in never_right(orders, has_ended)]
    ledger = read_ledger(site)
    starts, paid_at = count_starts(ledger), {entry["key"]: entry["at"] for entry in ledger}
    stored = 0
    for order in orders:
        job, times = read(order), starts[order.key]
        stored += bool(job)
        is_unknown = job and any(each["resolvable"] for each in job["tool_calls"])
        faults = {
            "ran after a rollback": order.committed is False and (job or times),
            "was paid twice": times > 1,
            "was not paid": job and not times and not is_unknown,
            "was paid early": times and paid_at[order.key] < order.not_before,
        }
        wrong += [f"{order.job_id} {fault}" for fault, is_so in faults.items() if is_so]
    if (count := site.sql("""SELECT count(*) FROM toolq_jobs WHERE "user" = '"timed"'""")[0][0]) != stored:
        wrong.append(f"{stored} commits made {count} jobs")
    return {
        "wrong submissions": wrong if stored else ["none committed"],
        "wrong firings": _audit_firings(site),
    }


def _audit_firings(site):
    wrong = []
    for name in _SCHEDULES:
        query = (
            "SELECT run_at, created_at, finished_at, status FROM toolq_jobs WHERE schedule = %s ORDER BY 2"
        )
        if never_right([query], lambda query, name=name: all(job[2] for job in site.sql(query, name))):
            wrong.append(f"a job of {name} is lost")
        jobs = site.sql(query, name)
        wrong += [
            f"{name} fired twice for {at}" for at, n in Counter(job[0] for job in jobs).items() if n > 1
        ]
        wrong += [f"a job of {name} is {job[3]}" for job in jobs if job[3] != "completed"]
        wrong += [f"{name} overtook its open job" for a, b in pairwise(jobs) if (b[2] or 0) < (a[2] or 0)]
        wrong += [] if jobs else [f"{name} never fired"]
    return wrong
