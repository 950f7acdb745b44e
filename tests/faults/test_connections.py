"""Connections that break, and processes that freeze, in the middle of a transition."""

import signal
from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.faults.deployment import Deployment, attempt_errors, history_is_whole
from tests.faults.proxy import Proxy
from tests.harness import told, unique, until
from toolq.store.engine.version import migrate
from toolq.testing import RESULTS, call

ROLES = ("api", "loop", "worker")


class Proxied(Deployment):
    """Each role is a process with a proxy of its own, so that its exchanges come in one order."""

    def start_behind(self, proxies):
        migrate(self.database_url)
        self.proxies = proxies
        env = {role: {"TOOLQ_DATABASE_URL": proxy.url} for role, proxy in proxies.items()}
        self.roles = {
            "worker": self.start_worker(**env["worker"]),
            "loop": self.start_orchestrator("--only", "loop", **env["loop"]),
            "api": self.start_orchestrator("--only", "api", **env["api"]),
        }
        self.await_workers(1)
        self.adopt()
        return self

    def await_status(self, job, *statuses):
        """Not through the API, whose exchanges would be counted."""
        until(lambda: self.sql("SELECT status FROM toolq_jobs WHERE id = %s", job["id"])[0][0] in statuses)

    def insist(self, path, key, **body):
        """As a client does, it asks again after a 503."""
        replies = (self.api.post(path, json=body, headers={"idempotency-key": key}) for _ in range(3))
        reply = next(reply for reply in replies if reply.status_code != 503)
        assert reply.is_success, reply.text
        return reply.json()


@pytest.fixture(scope="module")
def shared(postgres, tmp_path_factory):
    url = postgres.new_database()
    with ExitStack() as cleanup:
        proxies = {role: cleanup.enter_context(closing(Proxy(url))) for role in ROLES}
        site = cleanup.enter_context(closing(Proxied(tmp_path_factory.mktemp("faults"), url)))
        yield site.start_behind(proxies)


def run_a_refund(site):
    """A job with an approval, an effect and a limit, in which nothing may happen twice."""
    key = unique()
    prompt = site.model.script([call("refund", key=key), call("narrow", key=f"{key}-limited")], RESULTS)
    job = site.insist("/v1/jobs", key, input=prompt)
    site.await_status(job, "requires_action", "completed", "failed")
    [(refund,)] = site.sql("SELECT id FROM toolq_calls WHERE job_id = %s AND name = 'refund'", job["id"])
    site.insist(f"/v1/tool-calls/{refund}/approve", key)
    site.await_status(job, "completed", "failed")
    return job, key, prompt


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("role", ROLES)
def test_a_connection_cut_at_any_exchange_of_a_job_loses_nothing_and_repeats_nothing(site, role, when):
    proxy = site.proxies[role]
    for number in count(1):
        proxy.spoil(number, when)
        job, key, prompt = run_a_refund(site)
        was_cut = proxy.spoiled.is_set()
        proxy.spoil(0, None)

        place = f"cut {when} exchange {number}"
        assert told(site.job(job)) == [f"{key}:1", f"{key}-limited:1"], place
        assert len(site.ledger(key)) == len(site.ledger(f"{key}-limited")) == 1, place
        assert len(site.model.requests(prompt)) == 2, place
        assert history_is_whole(site.messages(job)), place
        if not was_cut:
            break
    assert number > 4, "the proxy no longer recognises a job's exchanges"


@pytest.mark.parametrize(
    ("number", "how"),
    [
        pytest.param(3, "whole", id="holding the job's lock"),
        pytest.param(4, "half", id="halfway through sending its writes"),
    ],
)
def test_a_worker_frozen_inside_a_transaction_does_not_block_its_successor(site, number, how):
    sleeper, proxy = site.roles["worker"], site.proxies["worker"]
    proxy.spoil(number, how, first=lambda: sleeper.signal_all(signal.SIGSTOP))
    job = site.submit(call("work", key=(key := unique())), RESULTS)
    until(proxy.spoiled.is_set)
    site.start_worker()
    job = site.wait(job, 40)
    assert told(job) == [f"{key}:2"]
    assert attempt_errors(job) == ["worker_lost", None]


def test_a_loop_frozen_inside_a_transaction_does_not_block_its_successor(site):
    sleeper, proxy = site.roles["loop"], site.proxies["loop"]
    # The first two claim the job, and the third locks it to store the reply.
    proxy.spoil(3, "whole", first=lambda: sleeper.signal_all(signal.SIGSTOP))
    job = site.submit(call("charge", key=(key := unique())), RESULTS)
    until(proxy.spoiled.is_set)
    site.start_orchestrator("--only", "loop")
    assert told(site.wait(job)) == [f"{key}:1"]
    assert site.steps_asked(job) == [2, 1]
