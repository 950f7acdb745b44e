"""The tools of the end-to-end tests. They note what they do in a ledger, of which toolq knows nothing."""

import asyncio
import ctypes
import json
import os
import subprocess
import sys
import time
from decimal import Decimal
from pathlib import Path

from toolq import Deferred, File, ToolContext, ToolError, tool

FOLDER = Path(os.environ["TEST_FOLDER"])


def note(key, what, ctx, **more):
    entry = {"key": key, "what": what, "at": time.time(), "pid": os.getpid(), "attempt": ctx.attempt}
    with open(FOLDER / "ledger", "a") as ledger:
        ledger.write(json.dumps(entry | more) + "\n")


def act(
    key: str, ctx: ToolContext, hold: bool = False, seconds: float = 0, then: str = "", text: str = ""
) -> str:
    """Act as told, and give `key:attempt`.

    Args:
        key: Names the call in the ledger.
        hold: Wait until the test opens this key's gate.
        seconds: How long to work.
        then: How each attempt ends, by commas: ok, raise, refuse, refuse-retry, defer, exit or hog.
        text: Tells calls apart, and is not used.
    """
    note(key, "start", ctx, idempotency_key=ctx.idempotency_key)
    while hold and not (FOLDER / f"gate-{key}").exists():
        time.sleep(0.01)
    time.sleep(seconds)
    return end(key, ctx, then)


async def wait(
    key: str, ctx: ToolContext, hold: bool = False, seconds: float = 0, then: str = "", text: str = ""
) -> str:
    """As `act`, on an event loop."""
    note(key, "start", ctx)
    try:
        while hold and not (FOLDER / f"gate-{key}").exists():
            await asyncio.sleep(0.01)
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        note(key, "cancelled", ctx)
        raise
    return end(key, ctx, then)


def end(key, ctx, then):
    endings = then.split(",")
    match endings[min(ctx.attempt, len(endings)) - 1]:
        case "raise":
            raise ConnectionError(f"the upstream is down for {key}")
        case "refuse":
            raise ToolError("there is no such order", code="not_found")
        case "refuse-retry":
            raise ToolError("the bank is busy", code="busy", retry=True)
        case "defer":
            raise Deferred
        case "exit":
            os._exit(3)
        case "hog":
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
            note(key, "child", ctx, child=child.pid)
            ctypes.PyDLL(None).sleep(120)  # holds the GIL
    note(key, "end", ctx)
    return f"{key}:{ctx.attempt}"


tool(act, name="work", retries=2, backoff=0.05)
tool(act, name="persist", retries=20, backoff=0.05)
tool(act, name="patient", retries=1, backoff=600)
tool(act, name="hasty", timeout=1, retries=1, backoff=0.05)
tool(act, name="cached", cache_ttl=600)
tool(act, name="briefly_cached", cache_ttl=0.5)
tool(act, name="poll", repeatable=True)
tool(act, name="charge", at_most_once=True)
tool(act, name="hasty_charge", at_most_once=True, timeout=1)
tool(act, name="ship", once_per=["key"], backoff=0.05)
tool(act, name="remind", once_per=["key"], once_ttl=0.5)
tool(act, name="gated", approval=True)
tool(act, name="refund", approval=True, at_most_once=True, once_per=["key"])
tool(act, name="narrow", max_concurrency=2, backoff=0.05)
tool(act, name="metered", retries=2, rate_limit="5/s")
tool(act, name="hourly", rate_limit="1/h")


def count(key: str, ctx: ToolContext) -> str:
    """Say how far it is, very often, with a wait at the gate in the middle."""
    for row in range(1, 10_001):
        ctx.progress(f"row {row}", row / 10_000)
        if row == 5000:
            act(key, ctx, hold=True)
    return "counted"


tool(count)
tool(count, name="shared_count", isolated=False)


@tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@tool(approval=True)
def remit(amount: Decimal, rate: float = 1) -> Decimal:
    """Give back the amount that arrived."""
    return amount


@tool
def echo(value: object) -> object:
    """Give the value back."""
    return value


@tool(max_result_chars=100)
def repeat(text: str, times: int) -> str:
    """The text, so many times."""
    return text * times


@tool
def context(ctx: ToolContext) -> ToolContext:
    """What a tool knows of its call."""
    return ctx


@tool
def hold_the_gil(key: str, seconds: int, ctx: ToolContext) -> str:
    """Let no other thread of this process run."""
    note(key, "start", ctx)
    ctypes.PyDLL(None).sleep(seconds)
    return f"{key}:{ctx.attempt}"


@tool(read_only=True)
def mirror(picture: File) -> File:
    return File(picture.data[::-1], "image/png", "mirrored.png")
