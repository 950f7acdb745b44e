"""Random faults under steady load: `python -m tests.chaos [SEED [FAULTS]]`.

The seed fixes the faults, their order and lengths, and each client's jobs. It cannot fix the timing.
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from tests.faults.deployment import LEASE, Deployment
from tests.faults.detached import ImpatientCustomer, audit_detached
from tests.faults.load import Customer, audit
from tests.faults.long_chat import Talker
from tests.faults.payments import PayingCustomer, audit_payments
from tests.faults.steered import TalkativeCustomer, audit_steered
from tests.faults.timed import TimedCustomer, audit_timed
from tests.faults.trees import DelegatingCustomer, audit_trees
from tests.harness import free_port, until
from tests.harness.gateway import Gateway
from tests.harness.services import Postgres

CUSTOMERS = 6
# Some are over before anyone notices, and some outlast a lease.
LENGTHS = (0.3, LEASE / 2, LEASE, 2 * LEASE)
MODELS = """
providers.first = {{base_url = "{url}", timeout = 5}}
models.scripted = {{provider = "first", fallback = ["spare"], price = {{input = 1, output = 1}}}}
models.spare = {{model = "scripted", price = {{input = 1, output = 1}}}}
"""


class BothKinds(Deployment):
    def start_worker(self):
        folder = Path(__file__).parent / "faults"
        return super().start_worker(
            self.tools, folder / "shared_tools.py", folder / "agents.py", folder / "payment_tools.py"
        )


class Faults:
    """Each public method breaks something, yields while it stays broken, and then mends it."""

    def __init__(self, site, postgres, provider, dice):
        self._site, self._postgres, self._provider, self._dice = site, postgres, provider, dice
        self.workers = list(site.workers)
        other = free_port()
        self.orchestrators = {site.port: site.orchestrators[0], other: site.start_orchestrator(port=other)}

    def kill_a_worker(self):
        yield from self._replace_worker(lambda worker: worker.destroy())

    def kill_a_workers_main_process(self):
        yield from self._replace_worker(lambda worker: worker.kill())

    def stop_a_worker(self):
        yield from self._replace_worker(lambda worker: worker.terminate())

    def kill_tool_processes(self):
        for process in self._part_of_a_worker(depth=2):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        yield

    def freeze_a_worker(self):
        worker = self._dice.choice(self.workers)
        yield from _freeze([worker, *worker.children(recursive=True)])

    def freeze_a_part_of_a_worker(self):
        yield from _freeze(self._part_of_a_worker(depth=self._dice.randrange(3)))

    def kill_an_orchestrator(self):
        yield from self._replace_orchestrator(signal.SIGKILL)

    def stop_an_orchestrator(self):
        yield from self._replace_orchestrator(signal.SIGTERM)

    def freeze_an_orchestrator(self):
        yield from _freeze([self._dice.choice(list(self.orchestrators.values()))])

    def kill_redis(self):
        self._site.redis.process.destroy()
        yield
        self._site.redis.start()

    def freeze_redis(self):
        yield from _freeze([self._site.redis.process])

    def flush_redis(self):
        self._site.redis.client.flushall()
        yield

    def crash_postgres(self):
        self._postgres.crash()
        yield
        self._postgres.start()

    def cut_every_database_connection(self):
        self._site.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'toolq'"
        )
        yield

    def take_a_provider_down(self):
        self._provider.state = self._dice.choice((401, 429, 503))
        yield
        self._provider.state = "up"

    def hang_a_provider(self):
        self._provider.state = "hanging"
        yield
        self._provider.state = "up"

    def _replace_worker(self, end):
        place = self._dice.randrange(len(self.workers))
        end(self.workers[place])
        yield
        worker = self.workers[place] = self._site.start_worker()
        until(lambda: self._site.assert_running(worker) and worker.pid in self._site.registered())

    def _replace_orchestrator(self, number):
        port = self._dice.choice(list(self.orchestrators))
        self.orchestrators[port].send_signal(number)
        yield
        self.orchestrators[port].wait(90)
        self.orchestrators[port] = self._site.start_orchestrator(port=port)

    def _part_of_a_worker(self, depth):
        """Its main process, the fork server below that, or two tool processes below that."""
        found = [self._dice.choice(self.workers)]
        for _ in range(depth):
            found = [child for process in found for child in process.children()]
        return random.sample(found, min(2, len(found)))  # not by the seed, whose next throws must not vary


def _freeze(processes):
    _signal(processes, signal.SIGSTOP)
    yield
    _signal(processes, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def audit_usage(site):
    """Each token costs a millionth of a dollar, and is in the totals as often as on a job at a tree's top."""

    def mismatch():
        tokens = sum(day["total_tokens"] for day in site.get("/v1/usage")["data"])
        [on_jobs] = site.sql(
            "SELECT sum((counts->>0)::bigint + (counts->>1)::bigint), sum((counts->>5)::bigint) "
            "FROM toolq_jobs, CAST(usage_counts AS json) AS counts WHERE root_job_id IS NULL"
        )
        return (
            [] if tuple(on_jobs) == (tokens, 1000 * tokens) else [f"{tokens} tokens, but {on_jobs} on jobs"]
        )

    with suppress(TimeoutError, AssertionError):  # a late reply may still be on its way up
        until(lambda: not mismatch())
    return {"wrong totals": mismatch()}


def run(seed, count, folder):
    """Gives the number of jobs, and what went wrong by kind."""
    dice, closing_time = random.Random(seed), threading.Event()
    with (
        closing(Postgres()) as postgres,
        closing(BothKinds(folder, postgres.new_database(), TOOLQ_MODEL_RETRIES=20)) as site,
        closing(Gateway(site.model)) as provider,
        ThreadPoolExecutor(3 * CUSTOMERS) as threads,
    ):
        (folder / "models.toml").write_text(MODELS.format(url=provider.url))
        site.env["TOOLQ_MODELS_FILE"] = str(folder / "models.toml")
        faults = Faults(site.start(workers=2), postgres, provider, dice)
        kinds = [name for name in vars(Faults) if not name.startswith("_")]
        customers = [Customer(site, list(faults.orchestrators), f"{seed}-{n}") for n in range(CUSTOMERS)]
        customers.append(talker := Talker(site, faults.orchestrators, seed))
        shopping = [threads.submit(customer.shop, closing_time) for customer in customers]
        impatient = threads.submit(ImpatientCustomer(site, faults.orchestrators, seed).shop, closing_time)
        talkative = threads.submit(TalkativeCustomer(site, faults.orchestrators, seed).shop, closing_time)
        delegating = threads.submit(DelegatingCustomer(site, faults.orchestrators, seed).shop, closing_time)
        timed = threads.submit(TimedCustomer(site, faults.orchestrators, seed).shop, closing_time)
        paying = threads.submit(PayingCustomer(site, faults.orchestrators, seed).shop, closing_time)
        try:
            for number in range(1, count + 1):
                time.sleep(dice.uniform(0.5, 3))
                kind, seconds = dice.choice(kinds), dice.choice(LENGTHS)
                print(f"{number:3} {kind.replace('_', ' ')}, {seconds:g} s", flush=True)
                for _ in getattr(faults, kind)():
                    time.sleep(seconds)
        finally:
            closing_time.set()
        orders = [order for each in shopping for order in each.result()]
        site.assert_running(*faults.workers, *faults.orchestrators.values())
        wrongs = audit(site, orders) | audit_detached(site, impatient.result())
        wrongs |= audit_steered(site, talkative.result())
        wrongs |= audit_trees(site, delegating.result())
        wrongs |= audit_payments(site, paying.result())
        wrongs |= audit_timed(site, timed.result())
        wrongs |= audit_usage(site)
        return len(orders), wrongs | {"summaries twice": talker.audit()}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, default=random.randrange(10_000))
    parser.add_argument("faults", nargs="?", type=int, default=20)
    asked = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="toolq-chaos-"))
    print(f"Seed {asked.seed}. The logs are in {folder}, and are kept if anything goes wrong.", flush=True)

    jobs, wrongs = run(asked.seed, asked.faults, folder)
    for kind, found in wrongs.items():
        for what in found:
            print(f"{kind}: {what}")
    counts = ", ".join(f"{len(found)} {kind}" for kind, found in wrongs.items())
    print(f"seed {asked.seed}: {asked.faults} faults, {jobs} jobs, {counts}")
    if any(wrongs.values()):
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
