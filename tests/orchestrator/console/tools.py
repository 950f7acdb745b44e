"""Tools that only the console's tests need. One has markup wherever its author can put it."""

from tests.orchestrator.console import MARKUP
from toolq import Agent, ApprovalRequired, ToolError, tool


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


teller = Agent("teller", description=MARKUP, tools=[transfer])
front = Agent("front", description="Answers customers.", instructions="Help.", tools=[teller, export])
