"""toolq on its default settings, with a durable PostgreSQL, a Redis and a model of its own."""

import asyncio
import re
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import psycopg

from benchmarks.api import Api
from benchmarks.report import Run
from tests.harness import Stack, free_port, until
from tests.harness.processes import Process
from tests.harness.services import Postgres, Redis
from toolq.store.engine.version import migrate

CHECKOUT = Path(__file__).parents[1]
TOOLS = Path(__file__).with_name("tools.py")
MB = 1e6


@dataclass(slots=True)
class Deployment:
    stack: Stack
    postgres: Postgres
    database: psycopg.Connection[Any]
    model: Process
    model_url: str
    session: aiohttp.ClientSession

    @property
    def api(self) -> Api:
        return Api(self.session, self.stack.url, self.stack.key)

    @property
    def model_control(self) -> Api:
        return Api(self.session, self.model_url)

    @property
    def redis(self) -> Redis:
        assert self.stack.redis
        return self.stack.redis

    def add_worker(self, *arguments: object) -> None:
        self.stack.workers.append(self.stack.spawn("worker", TOOLS, *arguments))

    def value(self, query: str, *parameters: object) -> Any:
        return self.database.execute(query, parameters).fetchall()[0][0]

    def processes(self) -> dict[str, list[psutil.Process]]:
        """Everything that a user would run, by its part."""
        fork_servers = [child for worker in self.stack.workers for child in worker.children()]
        postmaster = psutil.Process(int((self.postgres.folder / "postmaster.pid").read_text().split()[0]))
        return {
            "orchestrator": [process for process in self.stack.orchestrators if process.poll() is None],
            "worker's main process": self.stack.workers,
            "tool processes": [p for server in fork_servers for p in (server, *server.children())],
            "PostgreSQL": [postmaster, *postmaster.children()],
            "Redis": [self.redis.process],
        }

    def own_processes(self) -> dict[str, list[psutil.Process]]:
        worker = [p for main in self.stack.workers for p in (main, *main.children(recursive=True))]
        return {"orchestrator": self.processes()["orchestrator"], "worker": worker}

    def cpu_seconds(self) -> dict[str, float]:
        return {part: cpu_seconds(members) for part, members in self.processes().items()}

    def connections_of(self, processes: Iterable[psutil.Process]) -> int:
        ports = [each.laddr.port for process in processes for each in process.net_connections("tcp4")]
        return int(self.value("SELECT count(*) FROM pg_stat_activity WHERE client_port = ANY(%s)", ports))

    def complaints(self) -> list[str]:
        lines = (line for process in self.stack.processes for line in process.log().splitlines())
        return [line for line in lines if re.search(r"\b(warning|error|critical|traceback)\b", line, re.I)]


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """With that of their children that have ended."""
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def rss_mb(processes: Iterable[psutil.Process]) -> float:
    return sum(process.memory_info().rss for process in processes) / MB


def pss_mb(processes: Iterable[psutil.Process]) -> float:
    """Counts a page that forked processes share once. A sum of RSS would make any growth look smaller."""
    return sum(process.memory_full_info().pss for process in processes) / MB


async def eventually(check: Callable[[], Awaitable[object]], seconds: float = 300) -> None:
    async with asyncio.timeout(seconds):
        while not await check():
            await asyncio.sleep(0.1)


def await_port(port: int) -> None:
    until(lambda: socket.create_connection(("127.0.0.1", port))).close()


@contextmanager
def scripted_model() -> Iterator[tuple[Process, str]]:
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="toolq-model-") as folder:
        command = [sys.executable, "-m", "benchmarks.model", str(port)]
        process = Process(command, Path(folder, "log"), cwd=CHECKOUT)
        try:
            await_port(port)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.destroy()


@asynccontextmanager
async def deploy(
    run: Run,
    *orchestrator_arguments: str,
    postgres: Postgres | None = None,
    worker: Sequence[object] = (),
    **variables: str,
) -> AsyncIterator[Deployment]:
    """One orchestrator and one worker. Whatever they complain of in their logs is noted at the end."""
    async with AsyncExitStack() as exits:
        folder = exits.enter_context(tempfile.TemporaryDirectory(prefix="toolq-bench-"))
        postgres = postgres or exits.enter_context(closing(Postgres(durable=True)))
        model, model_url = exits.enter_context(scripted_model())
        variables |= {"OPENAI_BASE_URL": f"{model_url}/v1", "NO_PROXY": "127.0.0.1"}
        stack = exits.enter_context(closing(Stack(folder, postgres.url(), **variables)))
        database = exits.enter_context(psycopg.connect(postgres.url(), autocommit=True))
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=aiohttp.ClientTimeout(total=600)
        )
        await exits.enter_async_context(session)
        deployment = Deployment(stack, postgres, database, model, model_url, session)
        try:
            migrate(stack.database_url)
            deployment.add_worker(*worker)
            stack.start_orchestrator(*orchestrator_arguments)
            stack.await_workers(1)
            yield deployment
        finally:
            if complaints := deployment.complaints():
                run.note(f"toolq logged {len(complaints)} complaints. The first: {complaints[0]!r:.300}")
