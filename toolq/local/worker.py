"""A worker that tells its owner how it is doing: the owner's end, and `main`, which the child runs."""

import json
import os
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from toolq.core.errors import SetupError
from toolq.core.startup import importing
from toolq.local.children import PYTHON, Child

_CONCURRENCY = min(8, max(4, os.cpu_count() or 1))


class Task(TypedDict):
    sources: list[str]
    mcp_file: str | None
    import_path: list[str]
    preload: bool
    report: str
    """The file to write the `Report` to."""
    taking_calls: str
    """A file that is to exist while the worker takes new calls."""


class Report(TypedDict, total=False):
    error: str
    tools: list[str]
    agents: list[str]
    files: list[str]
    """The user's own modules that were imported."""


class WorkerChild(Child):
    def __init__(
        self,
        sources: Sequence[str],
        mcp_file: Path | None,
        import_path: Sequence[str],
        preload: bool,
        env: Mapping[str, str],
        scratch: Path,
        log: Path | None,
    ) -> None:
        self._report = scratch / f"worker-{os.urandom(4).hex()}.json"
        self._taking_calls = self._report.with_suffix(".taking")
        task = Task(
            sources=list(sources),
            mcp_file=str(mcp_file) if mcp_file else None,
            import_path=list(import_path),
            preload=preload,
            report=str(self._report),
            taking_calls=str(self._taking_calls),
        )
        super().__init__("The worker", [*PYTHON, "-m", __name__, json.dumps(task)], env, Path.cwd(), log)

    @property
    def has_loaded_or_failed(self) -> bool:
        return not self.running or self._report.exists()

    @property
    def takes_calls(self) -> bool:
        return self.running and self._taking_calls.exists()

    def report(self) -> Report:
        """Once it `has_loaded_or_failed`. A failure is raised as a `SetupError`."""
        if not self._report.exists():
            self.require_running()
        report: Report = json.loads(self._report.read_text())
        if "error" in report:
            raise SetupError(report["error"])
        return report


def main(task: Task) -> None:
    with importing():
        from toolq.cli.servers import default_shared_concurrency, server_settings, sources_or_examples
        from toolq.workers.main import run_worker
        from toolq.workers.process.protocol import Loaded, Options

    taking_calls = Path(task["taking_calls"])

    def write(report: Report) -> None:
        draft = Path(f"{task['report']}.draft")
        draft.write_text(json.dumps(report))
        draft.rename(task["report"])

    def on_serving(loaded: Loaded) -> None:
        taking_calls.touch()
        tools, agents = [tool.name for tool in loaded.tools], [agent.name for agent in loaded.agents]
        write({"tools": tools, "agents": agents, "files": _users_files(loaded.files)})

    sys.path += [folder for folder in task["import_path"] if folder not in sys.path]
    mcp_file = Path(task["mcp_file"]) if task["mcp_file"] else None
    sources, shared = sources_or_examples(task["sources"], mcp_file), default_shared_concurrency()
    options = Options(
        sources, _CONCURRENCY, mcp_file=mcp_file, preload=task["preload"], shared_concurrency=shared
    )
    try:
        sys.exit(run_worker(server_settings(), options, on_serving, lambda: taking_calls.unlink(True)))
    except SetupError as error:
        write({"error": str(error)})
        sys.exit(2)


def _users_files(files: list[str]) -> list[str]:
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return sorted({file for file in files if not file.startswith(installed) and "site-packages" not in file})


if __name__ == "__main__":
    main(json.loads(sys.argv.pop()))
