"""The tools in the screenshots."""

import time

from toolq import ApprovalRequired, ToolContext, tool


@tool(cache_ttl=60)
def get_order(order_id: str) -> dict:
    """Look up an order by its number."""
    time.sleep(0.4)
    return {"total": 84.5, "status": "shipped"}


@tool(timeout=10, read_only=True, rate_limit="100/m")
def track_parcel(order_id: str, ctx: ToolContext) -> dict:
    """Ask the carrier where an order's parcel is."""
    time.sleep(0.6)
    if ctx.attempt == 1:
        raise ConnectionError("the carrier closed the connection")
    return {"state": "lost", "last_seen": "Hamburg"}


def may_refund(amount: float) -> None:
    if amount > 25:
        raise ApprovalRequired("A refund of over 25 euros needs a support lead.")


@tool(check=may_refund, once_per=["order_id"])
def refund(order_id: str, amount: float) -> dict:
    """Refund an order, in euros."""
    time.sleep(0.7)
    return {"refunded": amount}


@tool(at_most_once=True)
def send_email(to: str, subject: str) -> str:
    """Write to a customer."""
    time.sleep(0.4)
    if to.startswith("full"):
        raise TimeoutError("the mail server did not confirm")
    return "sent"
