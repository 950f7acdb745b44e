"""The tools that served the recorded jobs. Add to them and do not edit, or their definitions change."""

import os
import time
from pathlib import Path

from toolq import Agent, Deferred, tool

FOLDER = Path(os.environ["TEST_FOLDER"])
DECADES = 10**9


def act(order: str) -> str:
    """Act on an order."""
    with open(FOLDER / "acts", "a") as acts:
        acts.write(f"{order}\n")
    while (FOLDER / f"stall-{order}").exists():
        time.sleep(0.01)
    if (FOLDER / f"crash-{order}").exists():
        os._exit(1)
    return f"{order} is done"


tool(act, name="work", retries=2, backoff=0.05)
tool(act, name="look_up", cache_ttl=DECADES)
tool(act, name="ship", once_per=["order"])
tool(act, name="refund", approval=True)
tool(act, name="charge", at_most_once=True, once_per=["order"])


@tool
def echo(text: str) -> dict[str, str]:
    """Give the text back."""
    return {"text": text}


@tool
def courier() -> str:
    """Ask the courier, who answers later."""
    raise Deferred


LASTING = {"timeout": DECADES, "action_timeout": DECADES}
clerk = Agent("clerk", description="Pays.", instructions="Be exact.", tools=["refund"], **LASTING)
support = Agent("support", instructions="Be kind.", tools=["work", "refund", clerk], **LASTING)
