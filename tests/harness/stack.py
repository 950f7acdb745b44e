"""One deployment, driven as its users drive it: by its commands and its API."""

import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psutil

from tests.harness.processes import TOOLQ, Fork, Process, clean_environment, free_port, until
from tests.harness.services import Redis, new_sqlite
from toolq.settings import Settings
from toolq.store.engine.version import migrate
from toolq.testing import ScriptedModel

TOOLS = Path(__file__).with_name("tools.py")


def told(job):
    """What the model was told of each call, for a job whose script ends in RESULTS."""
    assert job["status"] == "completed", job
    return json.loads(job["output"])


def error_codes(job):
    return [json.loads(answer)["error"] for answer in told(job)]


def lines_of(reply):
    """Of any length, which `iter_lines` allows in different ways in different versions."""
    rest = ""
    for text in reply.iter_text():
        *lines, rest = (rest + text).split("\n")
        yield from (line.removesuffix("\r") for line in lines)


class Stack:
    """SQLite without a `database_url`, and the filesystem with `redis=False`. Settings are variables."""

    executable = TOOLQ
    preloaded = None
    """The parent to fork commands from. Without one, as in a benchmark, each starts an interpreter."""

    def __init__(self, folder, database_url=None, redis=True, tools=TOOLS, **settings):
        self.folder, self.tools = Path(folder), tools
        self.processes, self.workers, self.orchestrators = [], [], []
        self.redis = Redis(self.folder) if redis else None
        self.model = ScriptedModel().__enter__()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = clean_environment() | {
            "TOOLQ_DATABASE_URL": database_url or f"sqlite:///{self.folder}/toolq.db",
            "TOOLQ_BROKER_URL": self.redis.url if self.redis else f"filesystem://{self.folder}/broker",
            "TOOLQ_URL": self.url,
            "TOOLQ_MODEL": "scripted",
            "OPENAI_BASE_URL": self.model.url,
            "TEST_FOLDER": str(self.folder),
            **{name: str(value) for name, value in settings.items()},
        }
        keys = self.env.get("TOOLQ_API_KEYS")
        self.key = keys.split(",")[0].split(":")[1] if keys else None
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        self.api = httpx2.Client(base_url=self.url, headers=headers, timeout=90, trust_env=False)
        self.database_url = Settings(database_url=self.env["TOOLQ_DATABASE_URL"]).database_url
        self._prompts = {}
        (self.folder / "ledger").touch()

    def start(self, workers=1):
        file = self.folder / "toolq.db"
        if self.database_url == f"sqlite:///{file}" and not file.exists():
            new_sqlite(file)
        migrate(self.database_url)
        for _ in range(workers):
            self.start_worker()
        self.start_orchestrator()
        if workers:
            self.await_workers(workers)
        return self

    def close(self):
        for process in self.processes:
            process.destroy()
        if self.redis:
            self.redis.close()
        self.api.close()
        self.model.__exit__(None, None, None)

    # Processes

    def spawn(self, *arguments, **env):
        """Start a toolq command. Its output is in `.log()`."""
        log = self.folder / f"{arguments[0]}-{len(self.processes)}.log"
        self.processes.append(self._start_command(arguments, log, self.env | env))
        return self.processes[-1]

    def command(self, *arguments, stdin="", **env):
        """Run a toolq command to its end."""
        with TemporaryDirectory() as folder:
            given, output, errors = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
            given.write_text(stdin)
            process = self._start_command(arguments, output, self.env | env, stdin=given, errors=errors)
            try:
                status = process.wait(90)
            finally:
                process.destroy()
            return subprocess.CompletedProcess(arguments, status, output.read_text(), errors.read_text())

    def _start_command(self, arguments, log, env, **streams):
        arguments, env = list(map(str, arguments)), {name: str(value) for name, value in env.items()}
        if self.preloaded and self.preloaded.can_fork(env):
            return Fork(self.preloaded, arguments, log, env, self.folder, **streams)
        return Process([*self.executable, *arguments], log, env=env, cwd=self.folder, **streams)

    def start_worker(self, *arguments, concurrency=4, **env):
        """The arguments, if any, take the place of the stack's file of tools."""
        self.workers.append(
            self.spawn("worker", *(arguments or [self.tools]), "--concurrency", concurrency, **env)
        )
        return self.workers[-1]

    def start_orchestrator(self, *arguments, port=None, **env):
        """At `self.url`, unless it is given another port. It returns once the API, if any, is ready."""
        process = self.spawn("orchestrator", "--port", port or self.port, *arguments, **env)
        self.orchestrators.append(process)
        if "loop" not in arguments:
            ready = f"http://127.0.0.1:{port or self.port}/readyz"
            until(lambda: self.assert_running(process) and self.api.get(ready).is_success)
        return process

    def await_workers(self, count, tool=None):
        def served():
            return any(
                t["workers"] == count and tool in (None, t["name"]) for t in self.get("/v1/tools")["data"]
            )

        until(lambda: self.assert_running(*self.workers[-1:] if count else ()) and served())

    def assert_running(self, *processes):
        for process in processes:
            assert process.poll() is None, process.log()
        return True

    def worker_of(self, pid):
        ancestors = {parent.pid for parent in psutil.Process(pid).parents()}
        return next(worker for worker in self.workers if worker.pid in ancestors)

    # The API

    def get(self, path, **params):
        reply = self.api.get(path, params=params)
        assert reply.is_success, reply.text
        return reply.json()

    def post(self, path, **body):
        reply = self.api.post(path, content=json.dumps(body))
        assert reply.is_success, reply.text
        return reply.json()

    def submit(self, *turns, **fields):
        """Submit a job in which the model plays these turns."""
        prompt = self.model.script(*turns)
        job = self.post("/v1/jobs", input=prompt, **fields)
        self._prompts[job["id"]] = prompt
        return job

    def job(self, job):
        return self.get(f"/v1/jobs/{job['id']}")

    def wait(self, job, seconds=60):
        """The job once it is final or requires action."""
        job = self.get(f"/v1/jobs/{job['id']}", wait=seconds)
        assert not self.model.refused
        return job

    def run(self, *turns, **fields):
        return self.wait(self.submit(*turns, **fields))

    def messages(self, job):
        return self.get(f"/v1/conversations/{job['conversation_id']}/messages")["data"]

    def events(self, job, after=None, url=""):
        """Yields {"event", "data"}, and "id" for a stored event."""
        headers = {"last-event-id": after} if after else {}
        with self.api.stream("GET", f"{url}/v1/jobs/{job['id']}/events", headers=headers) as reply:
            assert reply.status_code == 200
            event = {}
            for line in lines_of(reply):
                field, _, value = line.partition(": ")
                if field:
                    event[field] = json.loads(value) if field == "data" else value
                elif event:
                    yield event
                    event = {}

    # What really happened

    def requests(self, job):
        """What the model was sent for a job made by `submit`."""
        return self.model.requests(self._prompts[job["id"]])

    def ledger(self, key, what="start"):
        """What the tools in tools.py noted under this key: {"at", "pid", "attempt", ...}."""
        lines = (self.folder / "ledger").read_text().split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if (entry["key"], entry["what"]) == (key, what)]

    def started(self, key, times=1):
        """Wait until a tool has started under this key so many times, and give the last start."""
        return until(lambda: self.ledger(key)[times - 1 :])[0]

    def open_gate(self, key):
        """Let the tools that hold for this key return."""
        (self.folder / f"gate-{key}").touch()
