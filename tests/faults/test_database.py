"""PostgreSQL crashes, freezes, and stands behind a pooler."""

import shutil
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.faults.deployment import LEASE, TOOLS, Deployment, attempt_errors, frozen
from tests.harness import alive, free_port, told, unique, until
from tests.harness.processes import Process
from tests.harness.services import Postgres, program
from toolq.testing import RESULTS, Turn, call


@pytest.fixture(scope="module")
def postgres():
    """A server of this module's own, as its tests crash it."""
    with closing(Postgres()) as server:
        yield server


@contextmanager
def crashed(postgres):
    postgres.crash()
    try:
        yield
    finally:
        postgres.start()


def stay_away_for_leases(count):
    """The fault is the passing of time itself, so there is no condition to wait for."""
    time.sleep(count * LEASE)


def test_results_and_replies_wait_out_an_outage_that_is_longer_than_a_lease(site, postgres):
    finished, finished_key, _ = site.hold("charge")
    running, running_key, _ = site.hold("charge")
    asking = site.submit(Turn(text="Paid for once.", gate=(gate := threading.Event())))
    until(lambda: site.requests(asking))

    with crashed(postgres):
        site.open_gate(finished_key)
        gate.set()
        replies = [
            site.api.post("/v1/jobs", json={"input": "Anyone there?"}),
            site.api.get(f"/v1/jobs/{running['id']}"),
            site.api.get("/readyz"),
        ]
        assert [reply.status_code for reply in replies] == [503] * 3
        assert all(reply.json()["error"]["message"] for reply in replies)
        assert site.api.get("/healthz").is_success
        stay_away_for_leases(2)

    assert told(site.wait(finished)) == [f"{finished_key}:1"]
    assert site.wait(asking)["output"] == "Paid for once."
    assert site.steps_asked(asking) == [1]
    site.outlast_a_lease(1.5)
    assert told(site.finish(running, running_key)) == [f"{running_key}:1"]
    site.assert_running(*site.workers, *site.orchestrators)


def test_in_an_outage_a_timeout_still_kills_but_never_a_tool_that_has_finished(site, postgres):
    site.start_worker(TOOLS, "--only", "brief")
    site.await_workers(1, "brief")
    finished, finished_key, _ = site.hold("brief")
    overdue, _, overdue_process = site.hold("brief")
    with crashed(postgres):
        site.open_gate(finished_key)
        # It started later, so by its death the finished one is past its timeout too.
        until(lambda: not alive(overdue_process.pid))
    assert told(site.wait(finished)) == [f"{finished_key}:1"]
    assert attempt_errors(site.wait(overdue)) == ["timeout"]


def test_a_worker_that_died_in_an_outage_is_found_out_after_it(site, postgres):
    job, key, _ = site.hold()
    with crashed(postgres):
        site.workers[0].destroy()
        site.start_worker()
    site.started(key, times=2)
    assert told(site.finish(job, key)) == [f"{key}:2"]


def test_a_frozen_database_makes_no_live_process_look_dead(site, postgres):
    job, key, _ = site.hold("charge")
    postmaster = psutil.Process(int((postgres.folder / "postmaster.pid").read_text().split()[0]))
    with frozen(postmaster), frozen(*postmaster.children()):
        stay_away_for_leases(1.5)
    site.outlast_a_lease(1.5)
    assert told(site.finish(job, key)) == [f"{key}:1"]


@pytest.fixture
def pooled_url(postgres):
    """PgBouncer in transaction mode, with so few server connections that every client must share."""
    pgbouncer, port, folder = (
        program("pgbouncer"),
        free_port(),
        Path(tempfile.mkdtemp(prefix="toolq-pooler-")),
    )
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
    )
    if Postgres.USER:  # it refuses to run as root, too
        shutil.chown(folder, Postgres.USER)
    process = Process([pgbouncer, folder / "pgbouncer.ini"], folder / "log", user=Postgres.USER, cwd="/")
    try:
        until(lambda: f"listening on 127.0.0.1:{port}" in process.log())
        yield postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    finally:
        process.destroy()
        shutil.rmtree(folder)


def test_jobs_run_and_recover_behind_pgbouncer_in_transaction_mode(pooled_url, tmp_path):
    with closing(Deployment(tmp_path, pooled_url)) as site:
        site.start()
        keys = [unique() for _ in range(10)]
        jobs = [site.submit([call("ship", key=key), call("narrow", key=key)], RESULTS) for key in keys]
        assert [told(site.wait(job)) for job in jobs] == [[f"{key}:1"] * 2 for key in keys]
        assert attempt_errors(site.run(call("work", key=unique(), then="exit,ok"), RESULTS)) == [
            "worker_lost",
            None,
        ]
        assert site.sql("SELECT name FROM pg_prepared_statements") == []
        assert site.sql("SHOW lock_timeout") == [("0",)]


def test_a_database_that_takes_no_writes_is_not_ready(site, postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
        for value, status in (("on", 503), ("off", 200)):
            admin.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            admin.execute("SELECT pg_reload_conf()")
            until(lambda status=status: site.api.get("/readyz").status_code == status)
