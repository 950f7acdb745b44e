"""A private deployment in one folder: SQLite, a broker, an orchestrator, a worker, and maybe Flower."""

import os
import secrets
import shutil
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

from toolq.core.errors import SetupError
from toolq.local.children import HOST, POLL_SECONDS, PYTHON, Child, ask_to_stop, free_port
from toolq.local.worker import Report, WorkerChild
from toolq.settings import OTHER_APIS

if TYPE_CHECKING:
    from toolq.store.engine.store import Store


class ToolsFailed(SetupError):
    """The tools could not be loaded. Any that were loaded before are still served."""


class Deployment:
    """Use it in a `with` block, at whose end everything is killed."""

    def __init__(
        self,
        folder: Path,
        env: Mapping[str, str],
        port: int,
        flower_port: int | None,
        quiet: bool = False,
        preload: bool = False,
    ) -> None:
        """With `quiet`, the processes write to files in the folder, and not to this one's output."""
        self._folder, self._quiet, self._preload = folder.absolute(), quiet, preload
        self._scratch = self._folder / "scratch"
        self._port, self._flower_port, self._redis_port = port, flower_port, free_port()
        self.url = f"http://{HOST}:{port}"
        self.flower_url = f"http://{HOST}:{flower_port}" if flower_port else None
        self.redis = shutil.which("redis-server") or shutil.which("valkey-server")
        self._password = secrets.token_hex(16)
        self.addresses = {
            "TOOLQ_URL": self.url,
            "TOOLQ_DATABASE_URL": f"sqlite:///{quote(str(self._folder))}/toolq.db",
            "TOOLQ_BROKER_URL": f"redis://:{self._password}@{HOST}:{self._redis_port}/0"
            if self.redis
            else f"filesystem://{self._scratch / 'broker'}",
        }
        direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), HOST]))
        self._env = {
            **env,
            **self.addresses,
            "TOOLQ_FLOWER_URL": self.flower_url or "",
            "TOOLQ_LOG_LEVEL": env.get("TOOLQ_LOG_LEVEL") or "warning",
            "PYTHONUNBUFFERED": "1",
            "no_proxy": "*" if direct.startswith("*") else direct,
        }
        if models_file := env.get("TOOLQ_MODELS_FILE", "").strip():  # the orchestrator runs in the folder
            self._env["TOOLQ_MODELS_FILE"] = str(Path(models_file).expanduser().absolute())
        self._broker: Child | None = None
        self._servers: dict[int, Child] = {}
        self._workers: list[WorkerChild] = []
        self._serving: WorkerChild | None = None
        self._store: Store | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        children = [*self._workers, *self._servers.values(), *filter(None, [self._broker])]
        for child in children:
            child.send(signal.SIGKILL)
        for child in children:
            child.kill()
        if self._store:
            self._store.close()

    def start(self, model_env: Mapping[str, str]) -> None:
        """Start all but the worker, without waiting. Only the orchestrator gets `model_env`."""
        # What the last run left there is of no use: the sweeper sends any waiting call again.
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        self._start_broker()
        if self._flower_port:
            self._start_server("Flower", "flower", self._flower_port, {})

        # These take a second to import, which Flower spends on its own start.
        from toolq.broker.publishers import open_broker
        from toolq.store.engine.store import Store
        from toolq.store.engine.version import migrate

        migrate(self.addresses["TOOLQ_DATABASE_URL"])
        self._start_server("The orchestrator", "orchestrator", self._port, model_env)
        broker = open_broker(self.addresses["TOOLQ_BROKER_URL"])
        self._store = Store(self.addresses["TOOLQ_DATABASE_URL"], 1, broker, {})

    def forget_effects(self) -> None:
        from toolq.store.upkeep.forgetting import forget_effects

        assert self._store
        self._store.run(forget_effects)

    def await_servers(self) -> None:
        self._wait(lambda: all(map(_listens, self._servers)))

    def require_running(self) -> None:
        for child in filter(None, [self._broker, *self._servers.values()]):
            child.require_running()

    @property
    def lost_worker(self) -> bool:
        return self._serving is not None and not self._serving.running

    def serve(
        self,
        sources: Sequence[str],
        mcp_file: Path | None = None,
        import_path: Sequence[str] = (),
        outdated: Callable[[], bool] = lambda: False,
    ) -> Report | None:
        """Serve these tools, and no others. None if they became `outdated` as they were loading.

        The worker so far makes way only once the new one has loaded, and it finishes its running calls.
        """
        self._drop_ended_workers()
        worker = WorkerChild(
            sources, mcp_file, import_path, self._preload, self._env, self._scratch, self._log("worker")
        )
        self._workers.append(worker)
        self._wait(lambda: worker.has_loaded_or_failed or outdated())
        if not worker.has_loaded_or_failed:
            worker.kill()
            return None
        try:
            report = worker.report()
        except SetupError as error:
            worker.kill()
            if self._serving is None:
                self._offer_only([], [])
            raise ToolsFailed(str(error)) from None
        self._hand_over(worker, report["tools"])
        self._offer_only(report["tools"], report["agents"])
        return report

    def drain(self, seconds: float) -> None:
        """Give running calls so long to end, and then have what is left handed back for the next start."""
        children = [*self._workers, *self._servers.values()]
        ask_to_stop(children, signal.SIGTERM, seconds)
        ask_to_stop(children, signal.SIGINT, 2)

    def _hand_over(self, worker: WorkerChild, tools: list[str]) -> None:
        from toolq.store.fleet.registry import read_fleet

        previous, self._serving = self._serving, worker
        if previous:
            previous.send(signal.SIGTERM)

        def taken_over() -> bool:
            assert self._store is not None
            worker.require_running()
            if not worker.takes_calls or (previous and previous.takes_calls):
                return False
            offered = read_fleet(self._store, {}).tools
            return all(name in offered and offered[name].workers for name in tools)

        self._wait(taken_over)

    def _offer_only(self, tools: list[str], agents: list[str]) -> None:
        from toolq.store.fleet.registry import forget_others

        assert self._store is not None
        self._store.run(forget_others, tools, agents)

    def _drop_ended_workers(self) -> None:
        for worker in [worker for worker in self._workers if not worker.running]:
            worker.kill()
            self._workers.remove(worker)
            if worker is self._serving:
                self._serving = None

    def _start_broker(self) -> None:
        if not self.redis:
            return
        # In a file, since any user of the machine can read a command line.
        config = self._scratch / "redis.conf"
        config.write_text(f'bind {HOST}\nport {self._redis_port}\nrequirepass {self._password}\nsave ""\n')
        command, log = [os.path.abspath(self.redis), str(config)], self._scratch / "redis.log"
        # Redis refuses to start under a locale that is not installed.
        self._broker = Child(Path(self.redis).name, command, self._env | {"LC_ALL": "C"}, self._scratch, log)
        self._wait(lambda: _listens(self._redis_port))

    def _start_server(self, name: str, command: str, port: int, env: Mapping[str, str]) -> None:
        # In the data folder there is no .env, which would bring back what the environment leaves out.
        arguments = [*PYTHON, "-m", "toolq", command, "--port", str(port)]
        self._servers[port] = Child(name, arguments, {**self._env, **env}, self._folder, self._log(command))

    def _log(self, name: str) -> Path | None:
        return self._scratch / f"{name}.log" if self._quiet else None

    def _wait(self, done: Callable[[], bool]) -> None:
        while not done():
            self.require_running()
            time.sleep(POLL_SECONDS)


def without_settings(env: Mapping[str, str], keep: tuple[str, ...] = ()) -> dict[str, str]:
    """Less toolq's settings, which may name real keys and receivers, but for those that start as `keep`."""
    ours = ("TOOLQ_", "FLOWER_", "OTEL_")
    return {name: value for name, value in env.items() if name.startswith(keep) or not name.startswith(ours)}


def stand_in_model(url: str, api: str = "chat") -> dict[str, str]:
    """Settings for a model server of our own, which is to see no real key."""
    settings = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "", "TOOLQ_MODEL_API": api}
    if other := OTHER_APIS.get(api.strip().lower()):
        settings |= {other.url_variable: url, other.key_variables[0]: "scripted-key"}
    return settings


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False
