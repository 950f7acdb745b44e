"""Tools that only the console's tests need. One has markup wherever its author can put it."""

import base64
import time
from datetime import datetime

from tests.orchestrator.console import MARKUP, PIXEL
from toolq import Agent, ApprovalRequired, Cap, File, ToolError, tool


@tool(description=MARKUP, parameters={"type": "object", "properties": {MARKUP: {"description": MARKUP}}})
def marked(**arguments):
    raise ToolError(MARKUP)


def is_small(amount: int) -> None:
    if amount > 10_000:
        raise ApprovalRequired("Over 10,000 euros.", role="finance", approvals=2)
    if amount > 50:
        raise ApprovalRequired("Over 50 euros.")


@tool(check=is_small)
def transfer(account: int, amount: int) -> dict:
    """Give the arguments back."""
    return {"account": account, "amount": amount}


@tool
def export(rows: int) -> list[dict]:
    """More than a model is told."""
    return [{"row": number} for number in range(rows)]


def look_up(key: str) -> dict | None:
    return {"receipt": key} if key == "landed" else None


@tool(verify=look_up, backoff=0.01, caps=[Cap(100, of="amount")])
def wire(key: str, amount: int) -> None:
    """Never hears back from the bank."""
    raise TimeoutError


def is_broken() -> None:
    raise ToolError("The check cannot tell.")


@tool(check=is_broken)
def unchecked() -> None:
    """Never gets past its check."""


def ask_the_ledger(slowly: bool) -> None:
    time.sleep(60 if slowly else 0)
    raise ConnectionError


@tool(check=ask_the_ledger, backoff=600)
def hesitant(slowly: bool) -> None:
    """Its check is slow, or fails and is tried again much later."""


@tool(run_at="due")
def chase(due: datetime) -> None:
    """Runs later."""


@tool(read_only=True)
def scan() -> list[File]:
    """A picture, and a file that a browser could run."""
    return [File(base64.b64decode(PIXEL), "image/png", "page.png"), File(b"<svg/>", "image/svg+xml", "a.svg")]


teller = Agent("teller", description=MARKUP, tools=[transfer, "charge"])
front = Agent("front", description="Answers customers.", instructions="Help.", tools=[teller, export])
impatient = Agent("impatient", tools=["work"], detach_after=0.1)
