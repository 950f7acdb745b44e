"""A deployment that a module's tests break in turn."""

import signal
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg

from tests.harness import Stack, told, unique, until
from toolq.testing import RESULTS, call

LEASE = 3
TOOLS = Path(__file__).with_name("tools.py")


def attempt_errors(job, position=0):
    """The error code of each attempt of one call, or None for one that succeeded."""
    return [a["error"] and a["error"]["code"] for a in job["tool_calls"][position]["attempts"]]


def fork_server_of(worker):
    [server] = worker.children()
    return server


def exit_status(process):
    until(lambda: process.poll() is not None)
    return process.returncode


def history_is_whole(messages):
    """Each call is answered once, before anything else is said."""
    awaited = []
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return False
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return False
        else:
            awaited = [asked["id"] for asked in message.get("tool_calls") or ()]
    return not awaited


class Deployment(Stack):
    """PostgreSQL, Redis and a short lease. `restore` brings back the processes that `start` began with."""

    def __init__(self, folder, database_url, **options):
        super().__init__(folder, database_url, **{"TOOLQ_LEASE_SECONDS": LEASE} | options)
        self.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        self.direct_url = database_url

    def start(self, workers=1):
        super().start(workers)
        self.adopt()
        return self

    def adopt(self):
        self._regular, self._worker_count = [*self.workers, *self.orchestrators], len(self.workers)

    def restore(self):
        for process in self.processes:
            process.signal_all(signal.SIGCONT)
            if process not in self._regular:
                process.destroy()
        self.redis.process.signal_all(signal.SIGCONT)
        if self.redis.process.poll() is not None:
            self.redis.start()
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        self.orchestrators = [each for each in self.orchestrators if each.poll() is None]
        while len(self.workers) < self._worker_count:
            self.start_worker()
        if not self.orchestrators:
            self.start_orchestrator()
        self.adopt()
        for (job_id,) in self.sql("SELECT id FROM toolq_jobs WHERE finished_at IS NULL"):
            until(lambda job_id=job_id: self.api.post(f"/v1/jobs/{job_id}/cancel").is_success)
        until(lambda: self.registered() == {process.pid for process in self._regular})
        if self.workers:
            self.await_workers(len(self.workers), "work")

    def sql(self, statement, *values):
        with psycopg.connect(self.direct_url, autocommit=True) as connection:
            return connection.execute(statement, values or None).fetchall()

    def registered(self):
        """The pids of the processes that have not been given up for dead."""
        return {int(name.split("-")[-2]) for (name,) in self.sql("SELECT id FROM toolq_processes")}

    def hold(self, tool="work", fields=None, **arguments):
        """A job whose one call is running and waits at its gate, with the call's key and its process."""
        key = unique()
        job = self.submit(call(tool, key=key, hold=True, **arguments), RESULTS, **fields or {})
        return job, key, psutil.Process(self.started(key)["pid"])

    def finish(self, job, key):
        self.open_gate(key)
        return self.wait(job)

    def works(self):
        return told(self.run(call("add", a=2, b=3), RESULTS)) == ["5"]

    def steps_asked(self, job):
        """How often the model was asked for each step, in order."""
        return list(Counter(len(request.body["messages"]) for request in self.requests(job)).values())

    def outlast_a_lease(self, leases=2):
        """Let the database's clock run on until any sweeper would have acted on a silence."""
        clock = "SELECT date_part('epoch', now())"
        [(started,)] = self.sql(clock)
        until(lambda: self.sql(f"{clock} FROM pg_sleep(0.25)")[0][0] > started + leases * LEASE)


@contextmanager
def frozen(*processes):
    """Just these processes, and not those below them."""
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            if process.is_running():
                process.resume()
