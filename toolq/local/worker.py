"""A worker that tells its owner how it is doing: the owner's end, and `main`, which the child runs."""

import inspect
import json
import os
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from toolq.core.errors import SetupError
from toolq.local.children import PYTHON, Child

_CONCURRENCY = min(8, max(4, os.cpu_count() or 1))


class Task(TypedDict):
    sources: list[str]
    mcp_file: str | None
    import_path: list[str]
    report: str
    """The file to write the `Report` to."""
    taking_calls: str
    """A file that is to exist while the worker takes new calls."""


class Report(TypedDict, total=False):
    error: str
    tools: list[str]
    files: list[str]
    """The user's own modules that were imported."""


class WorkerChild(Child):
    def __init__(
        self,
        sources: Sequence[str],
        mcp_file: Path | None,
        import_path: Sequence[str],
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
    import typer
    from celery import bootsteps, signals

    from toolq.broker.messages import task_of
    from toolq.cli.servers import worker

    def write(report: Report) -> None:
        draft = Path(f"{task['report']}.draft")
        draft.write_text(json.dumps(report))
        draft.rename(task["report"])

    class TakingCalls(bootsteps.StartStopStep):  # type: ignore[misc]
        requires = ("celery.worker.consumer.tasks:Tasks",)

        def start(self, consumer: Any) -> None:
            Path(task["taking_calls"]).touch()

        def stop(self, consumer: Any) -> None:
            Path(task["taking_calls"]).unlink(missing_ok=True)

    def loaded(sender: Any, **_: Any) -> None:
        sender.app.steps["consumer"].add(TakingCalls)
        prefix = task_of("")
        tools = [name.removeprefix(prefix) for name in sender.app.tasks if name.startswith(prefix)]
        write({"tools": tools, "files": _users_files()})

    signals.worker_init.connect(loaded, weak=False)
    sys.path += [folder for folder in task["import_path"] if folder not in sys.path]
    mcp_file = Path(task["mcp_file"]) if task["mcp_file"] else None
    try:
        worker(tools=task["sources"], concurrency=_CONCURRENCY, mcp=mcp_file)
    except SetupError as error:
        write({"error": str(error)})
        sys.exit(2)
    except typer.Exit as done:
        sys.exit(done.exit_code)


def _users_files() -> list[str]:
    installed = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    files = {
        # Not `getattr`, on which a lazy module would load.
        inspect.getattr_static(module, "__file__", None)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("toolq", "__main__", "__mp_main__")
    }
    return sorted(
        file
        for file in files
        if isinstance(file, str) and not file.startswith(installed) and "site-packages" not in file
    )


if __name__ == "__main__":
    main(json.loads(sys.argv.pop()))
