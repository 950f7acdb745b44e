"""An application's tools of both kinds, beside its own logging, Sentry and Celery."""

import asyncio
import json
import logging.config
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import sentry_sdk
from celery.signals import task_failure

from toolq import ToolContext, tool

common = runpy.run_path(str(Path(__file__).parents[2] / "harness" / "tools.py"))  # without the harness
FOLDER, act, note, wait = (common[name] for name in ("FOLDER", "act", "note", "wait"))

IMPORTED_IN = os.getpid()
KEPT = []
os.environ["BANK_KEY"] = "made-up-bank-key"


def record(name, **entry):
    with open(FOLDER / name, "a") as file:
        file.write(json.dumps(entry) + "\n")


class SentryToFile(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            [*_, error] = event["exception"]["values"]
            record("sentry", error=f"{error['type']}: {error['value']}", tags=event["tags"], whole=event)


@task_failure.connect
def on_failure(sender, task_id, exception, einfo, **_):
    record("task_failure", task=sender.name, id=task_id, error=repr(exception), trace=einfo.traceback)


sentry_sdk.init("http://key@127.0.0.1:1/1", transport=SentryToFile, auto_enabling_integrations=False)
# As Django's LOGGING is often written, which turns off the loggers that exist by then.
handler = {"class": "logging.FileHandler", "filename": FOLDER / "app.log"}
logging.config.dictConfig({"version": 1, "handlers": {"file": handler}, "root": {"handlers": ["file"]}})

tool(act, name="alone", retries=0)
tool(act, name="on_thread", isolated=False, retries=0)
tool(act, name="hasty_thread", isolated=False, timeout=0.3, retries=0)
tool(wait, name="on_loop", isolated=False, retries=1, backoff=0.05)
tool(wait, name="hasty_loop", isolated=False, timeout=0.3, retries=0)


@tool(isolated=False, timeout=1.5, retries=0)
async def block() -> None:
    """Block the event loop from a task of its own."""

    async def blocking():
        time.sleep(120)

    await asyncio.create_task(blocking())


def blab(key: str) -> None:
    """Print a secret in several ways, and then raise it."""
    secret = os.environ["BANK_KEY"]
    url = f"https://bank.example/pay?sig={secret[::-1]}"
    print(key, "printed", secret, url)
    print(json.dumps({"key": key, "url": url, "more": 1}, separators=(",", ":")), file=sys.stderr)
    for piece in (f"{key} pieces ", secret[:5], secret[5:], "\n"):
        sys.stdout.write(piece)
    sentry_sdk.add_breadcrumb(type="http", data={"http.query": f"sig={secret[::-1]}"})
    raise ConnectionError(f"{secret} was refused at {url}")


@tool
def blab_past_python(key: str) -> None:
    """Write a secret from a program and in pieces to a descriptor, and be killed in the middle of a line."""
    script = f"""echo '{key} program' $BANK_KEY https://bank.example/pay; echo '{{"{key}":"https://a.example/b"}}'"""
    subprocess.run(["sh", "-c", script], check=True)
    secret = os.environ["BANK_KEY"]
    os.write(2, f"{key} pieces {secret[:5]}".encode())
    time.sleep(0.05)
    os.write(2, f"{secret[5:]} and last words".encode())
    os.kill(os.getpid(), signal.SIGKILL)


tool(blab)
tool(blab, name="shared_blab", isolated=False)


@tool
def imported_here() -> bool:
    """Whether this process imported the module itself."""
    return os.getpid() == IMPORTED_IN


@tool
def has_loaded(module: str) -> bool:
    """Whether this process has imported a module."""
    return module in sys.modules


@tool
def magnitudes(numbers: list[int]) -> list[int]:
    """Work in a pool of processes."""
    with multiprocessing.Pool(2) as pool:
        return pool.map(abs, numbers)


@tool
def leak(megabytes: int) -> int:
    """Keep memory, and give the process's id."""
    KEPT.append(b"x" * (megabytes << 20))
    return os.getpid()


@tool(timeout=2, retries=0)
def daemonise(key: str, then_exit: bool, ctx: ToolContext) -> None:
    """Start a program that leaves its parent and its session, and then hang or die."""
    script = "import os, time\nif os.fork(): os._exit(0)\nos.setsid(); print(os.getpid(), flush=True)\n"
    child = subprocess.Popen([sys.executable, "-S", "-c", f"{script}time.sleep(120)"], stdout=subprocess.PIPE)
    note(key, "start", ctx, child=int(child.stdout.readline()))
    if then_exit:
        os._exit(1)
    time.sleep(120)
