"""Forks toolq's commands from a parent that has imported toolq, since importing is most of a start.

A fork is a process like any other, with its own session, environment, folder and exit status. What a fork
cannot show, such as a module that a command forgets to import, is left to the tests that start `TOOLQ`.
"""

import gc
import importlib
import os
import runpy
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe

MODULES = [
    "toolq.cli",
    "toolq.client",
    "toolq.orchestrator.main",
    "toolq.orchestrator.providers.openai.client",
    "toolq.workers.main",
    "aiohttp",
    "celery.apps.worker",
    "genai_prices.data",
    "httpcore2",
    "kombu.transport.redis",
    "psycopg",
    "rich.console",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
]


def read_at_startup(env):
    """The variables that an interpreter or a library reads once, and that a fork therefore cannot change."""
    names = ("PYTHON", "LANG", "LC_", "TZ", "TMPDIR", "SSL_CERT_", "OPENAI_LOG")
    return {name: value for name, value in env.items() if name.startswith(names) and name != "PYTHONPATH"}


class Parent:
    """The tests' end. The process starts when it is first needed."""

    def __init__(self, env):
        self._env, self._process, self._lock = env, None, threading.Lock()

    def can_fork(self, env):
        return read_at_startup(env) == read_at_startup(self._env)

    def fork(self, arguments, env, cwd, streams):
        """Gives the pid. The streams are the paths of standard input, output and error."""
        return self._ask("fork", (arguments, env, str(cwd), list(map(str, streams))))

    def poll(self, pid):
        """The exit status, which it gives only once, or None."""
        return self._ask("poll", pid)

    def close(self):
        if self._process:
            self._connection.close()
            self._process.kill()
            self._process.wait()

    def _ask(self, *request):
        with self._lock:
            if not self._process:
                self._start()
            self._connection.send(request)
            return self._connection.recv()

    def _start(self):
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )


def serve(connection):
    """Returns only in a fork, with what that is to run."""
    while True:
        try:
            verb, subject = connection.recv()
        except EOFError:
            sys.exit()
        if verb == "poll":
            ended, status = os.waitpid(subject, os.WNOHANG)
            connection.send(os.waitstatus_to_exitcode(status) if ended else None)
        elif pid := os.fork():
            connection.send(pid)
        else:
            connection.close()
            return subject


def run_toolq(arguments, env, cwd, streams):
    os.setsid()
    for number, (path, mode) in enumerate(zip(streams, "raa", strict=True)):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = [os.path.abspath(path) for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
    sys.argv[1:] = arguments
    runpy.run_module("toolq", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    gc.disable()
    for name in MODULES:
        importlib.import_module(name)
    gc.freeze()  # or each collection in a fork would copy the shared pages
    gc.enable()
    run_toolq(*serve(Connection(int(sys.argv[1]))))
