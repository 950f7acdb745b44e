"""A private deployment of a user's tools, with the scripted model."""

import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Self, Unpack

from toolq.client import Client
from toolq.client.fields import JobFields
from toolq.local.children import free_port
from toolq.local.deployment import Deployment, stand_in_model, without_settings
from toolq.models import Job
from toolq.testing.frameworks import uses_django
from toolq.testing.model import ScriptedModel
from toolq.testing.turns import AnyTurn, with_answer
from toolq.tools.agent import Agent

if TYPE_CHECKING:
    from toolq.django.sandbox import Sandbox

Source = str | os.PathLike[str] | ModuleType | Agent

# Celery puts these above an application's own settings, so a tool's `delay()` stays in its process.
_NO_CELERY = {
    # With no host, Kombu warns that it turns to localhost.
    **{f"CELERY_BROKER_{name}": "memory://test" for name in ("URL", "READ_URL", "WRITE_URL")},
    "CELERY_RESULT_BACKEND": "cache+memory://",
}


class Stack:
    """SQLite, a broker, an orchestrator and a worker, as real processes, for the length of a `with` block.

    Args:
        tools: Python files, modules, or modules' names. An `Agent` stands for its module, and `run` uses it.
        mcp: An mcpServers JSON file, whose tools are served too.
        env: More environment variables, for the tools or as toolq's settings.
        preload: Whether to import the tools once and fork, as `toolq worker --preload` does.
    """

    url: str
    client: Client
    model: ScriptedModel

    def __init__(
        self,
        *tools: Source,
        mcp: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        preload: bool = False,
    ) -> None:
        if not tools and mcp is None:
            raise TypeError('Name the tools to serve: a file such as "my_tools.py", or a module.')
        self._sources = [_name_of(source) for source in tools]
        self._agent = next((source for source in tools if isinstance(source, Agent)), None)
        self._mcp_file, self._env = None if mcp is None else Path(mcp), dict(env or {})
        self._preload, self._cleanup = preload, ExitStack()
        self._sandbox: Sandbox | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="toolq-test-")))
            self.model = cleanup.enter_context(ScriptedModel())
            env = without_settings(os.environ) | _NO_CELERY
            if broker := self._env.get("CELERY_BROKER_URL"):
                env |= {"CELERY_BROKER_READ_URL": broker, "CELERY_BROKER_WRITE_URL": broker}
            env |= {"TOOLQ_MODEL": "scripted", "TMPDIR": str(folder)} | self._env
            if uses_django():
                from toolq.django.sandbox import Sandbox

                self._sandbox = Sandbox(folder, self._env.get("DJANGO_SETTINGS_MODULE"))
                env |= self._sandbox.env
            deployment = cleanup.enter_context(
                Deployment(folder, env, free_port(), None, preload=self._preload)
            )
            api = env.get("TOOLQ_MODEL_API", "chat")
            deployment.start(stand_in_model(self.model.url, api))
            # What the tests can import, the tools can too.
            deployment.serve(self._sources, self._mcp_file, import_path=list(map(os.path.abspath, sys.path)))
            deployment.await_servers()
            self.url, self._deployment = deployment.url, deployment
            self.client = cleanup.enter_context(Client(self.url, env.get("TOOLQ_API_KEY", "")))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def run(self, *turns: AnyTurn, max_wait: float = 120, **fields: Unpack[JobFields]) -> Job:
        """Run a job in which the model plays these turns, and then answers "Done." if they do not.

        It gives the job once that is final or requires action, and raises `TimeoutError` after `max_wait`.
        """
        self.begin_test()
        fields.setdefault("agent", self._agent)
        job = self.client.run(self.model.script(*with_answer(turns)), max_wait=max_wait, **fields)
        if self._sandbox:
            self._sandbox.raise_refusal()
        if not job.final and job.status != "requires_action":
            self.client.cancel(job)
            why = f" {job.waiting.message}" if job.waiting else ""
            raise TimeoutError(f"The job was still {job.status} after {max_wait:g} seconds.{why}")
        return job

    def forget_effects(self) -> None:
        """Drop the holds and cached results, so that the next test may refund the same order."""
        self._deployment.forget_effects()

    def begin_test(self) -> None:
        """Tell the worker which of Django's databases the running test can share with it."""
        if self._sandbox:
            self._sandbox.note_transactions()


def _name_of(source: Source) -> str:
    if isinstance(source, Agent) and source.file:
        return source.file
    if isinstance(source, ModuleType):
        return source.__file__ or source.__name__
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    raise TypeError(f"Give the file or the module that holds the tools, not {source!r}.")
