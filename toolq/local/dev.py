"""`toolq dev`: everything on this machine, with the tools reloaded as they are edited."""

import fcntl
import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from toolq.cli.terminal import prose
from toolq.client.connection import DEFAULT_URL
from toolq.core.errors import SetupError
from toolq.local.children import HOST
from toolq.local.deployment import Deployment, ToolsFailed
from toolq.local.terminal import MODEL_ADVICE, ending_like_ctrl_c, own_settings, say
from toolq.local.watching import Watcher
from toolq.network import bind
from toolq.settings import DATA_FOLDER, Settings

_WATCH_SECONDS = 0.2
_DRAIN_SECONDS = 5
_FILE_AT_FAULT = re.compile(r"(.+?\.py), line \d+")


def run_dev(
    sources: Sequence[str], mcp_file: Path | None, port: int, flower_port: int, preload: bool
) -> None:
    with suppress(KeyboardInterrupt), ending_like_ctrl_c(), ExitStack() as cleanup:
        settings = own_settings("dev")
        cleanup.enter_context(_sole_use_of(DATA_FOLDER, port))
        _require_free(port, flower_port)
        deployment = cleanup.enter_context(
            Deployment(DATA_FOLDER, os.environ, port, flower_port, preload=preload)
        )
        cleanup.enter_context(_addresses_in(DATA_FOLDER / "dev.env", deployment))
        say(("Starting...", "dim"))
        deployment.start(model_env={})
        tools = _Tools(deployment, sources, mcp_file)
        try:
            names = tools.load(first=True)
            deployment.await_servers()
            _print_banner(deployment, settings, names)
            tools.reload_for_ever()
        except KeyboardInterrupt:
            say(("Stopping. Ctrl-C again stops at once.", "dim"))
            deployment.drain(min(settings.shutdown_seconds, _DRAIN_SECONDS))


class _Tools:
    def __init__(self, deployment: Deployment, sources: Sequence[str], mcp_file: Path | None) -> None:
        self._deployment, self._sources, self._mcp_file = deployment, sources, mcp_file
        self._watcher = Watcher()
        self._watcher.watch(filter(None, [mcp_file, *(name for name in sources if name.endswith(".py"))]))

    def load(self, first: bool = False) -> list[str]:
        """The tools' names, or none after showing why they did not load."""
        report = None
        try:
            while report is None:
                report = self._deployment.serve(self._sources, self._mcp_file, outdated=self._edited)
        except ToolsFailed as error:
            if at_fault := _FILE_AT_FAULT.match(str(error)):
                self._watcher.watch([at_fault[1]])
            elif first:
                raise  # more likely a wrong command than a line to mend
            say(("The tools did not load.", "bold red"), "" if first else " Any from before still run.")
            for text in prose(str(error)).splitlines():
                say("  ", text)
            say(("Save a fix, and they load again.", "dim"))
            return []
        self._watcher.watch(report["files"])
        return report["tools"]

    def reload_for_ever(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            self._deployment.require_running()
            if lost := self._deployment.lost_worker:
                say(("The worker stopped. Starting another.", "yellow"))
            if (self._edited() or lost) and (names := self.load()):
                say(("Reloaded: ", "green"), ", ".join(names))

    def _edited(self) -> bool:
        if edited := self._watcher.changed():
            self._watcher.catch_up()
        return edited


def _print_banner(deployment: Deployment, settings: Settings, tools: list[str]) -> None:
    broker = f"a private {Path(deployment.redis).name}" if deployment.redis else "files as the broker"
    rows = {
        "Console": (deployment.url, "bold cyan"),
        "API": (f"{deployment.url}/docs", "cyan"),
        "Flower": (deployment.flower_url or "", "cyan"),
        "Tools": (", ".join(tools) or "none yet", ""),
        "Model": (settings.model, "") if settings.has_model else ("none", "yellow"),
        "Data": (f"SQLite in {DATA_FOLDER}/, with {broker}", ""),
    }
    if settings.keys:
        rows["Keys"] = ("those in TOOLQ_API_KEYS; clients send TOOLQ_API_KEY", "")
    if settings.webhook_url:
        rows["Webhooks"] = ("sent to TOOLQ_WEBHOOK_URL", "yellow")
    say()
    for label, value in rows.items():
        say((f"  {label:<10}", "dim"), value)
    say()
    if settings.has_model:
        found_anyway = (os.environ.get("TOOLQ_URL") or DEFAULT_URL) == deployment.url
        prefix = "" if found_anyway else f"TOOLQ_URL={deployment.url} "
        say("Chat in the console, or in another terminal: ", (f"{prefix}toolq chat", "cyan"))
    else:
        say(("No model is set, so jobs will fail.", "yellow"), " Set one of these, and start again:")
        for server, variables in MODEL_ADVICE.items():
            say((f"  {server:<10}", "dim"), variables)
        say("They can go in .env, one to a line.")
    say(("Ready. Ctrl-C stops everything.", "green"))


def _require_free(port: int, flower_port: int) -> None:
    if port == flower_port:
        raise SetupError(f"--port and --flower-port are both {port}. Pick another for one of them.")
    bind(HOST, port).close()
    bind(HOST, flower_port, "--flower-port").close()


@contextmanager
def _sole_use_of(folder: Path, port: int) -> Iterator[None]:
    """The system drops the lock however this process ends, so none is ever stale."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
        lock = (folder / "dev.lock").open("a+")
    except OSError as error:
        raise SetupError(
            f"Cannot keep data in {folder.absolute()}: {error.strerror}. Run toolq dev in another folder."
        ) from None
    with lock:
        lock.seek(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"toolq dev is already running in this folder{lock.read()}. "
                "Use that one, stop it, or run this one in another folder."
            ) from None
        lock.truncate(0)
        print(f", at http://{HOST}:{port} (process {os.getpid()})", end="", file=lock, flush=True)
        yield


@contextmanager
def _addresses_in(file: Path, deployment: Deployment) -> Iterator[None]:
    """For `toolq doctor` or a second worker, in a shell that has sourced the file."""
    file.touch(0o600)
    file.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in deployment.addresses.items()))
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
