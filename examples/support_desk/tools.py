"""A support desk's tools. A table stands in for the shop, and a file for the payment provider."""

import json
import time
from pathlib import Path

from toolq import ApprovalRequired, ToolContext, ToolError, tool

REFUNDS = Path("refunds.jsonl")
ORDERS = {
    "A-1042": {"customer": "customer-7", "item": "Mixer", "paid": 119.9, "status": "delivered damaged"},
    "A-1043": {"customer": "customer-8", "item": "Toaster", "paid": 54.0, "status": "shipped"},
    "A-1044": {"customer": "customer-7", "item": "Mug", "paid": 9.5, "status": "delivered damaged"},
}
SHOP_SECONDS = 2  # long enough to kill a worker in mid-call


def own_order(order_id: str, ctx: ToolContext) -> dict:
    """The customer comes from the job and not from the model, so no prompt reaches another's order."""
    order = ORDERS.get(order_id)
    if order is None or order["customer"] != ctx.user:
        raise ToolError(f"This customer has no order {order_id}.", code="not_found")
    return order


@tool(timeout=20, read_only=True)
def look_up_order(order_id: str, ctx: ToolContext) -> dict:
    """Look up one of the customer's orders.

    Args:
        order_id: The order's number, such as A-1042.
    """
    time.sleep(SHOP_SECONDS)
    return own_order(order_id, ctx)


def may_refund(order_id: str, amount: float, ctx: ToolContext) -> None:
    """It runs before the order is held, so a stranger's call blocks nobody's refund."""
    paid = own_order(order_id, ctx)["paid"]
    if not 0 < amount <= paid:
        raise ToolError(f"The amount must be over 0, and at most the {paid} that was paid.")
    if amount > 50:
        raise ApprovalRequired("Over 50 euros.")


def pay(receipt: dict) -> dict:
    with REFUNDS.open("a") as refunds:
        refunds.write(json.dumps(receipt) + "\n")
    return receipt


@tool(timeout=20, check=may_refund, once_per=["order_id"])
def refund(order_id: str, amount: float) -> dict:
    """Refund an order to the customer's card.

    Args:
        order_id: The order's number.
        amount: How much, in euros.
    """
    return pay({"order_id": order_id, "refunded": amount})


@tool(timeout=20, check=may_refund, once_per=["order_id"], effect="refund")
def give_voucher(order_id: str, amount: float) -> dict:
    """Refund an order as a voucher.

    Args:
        order_id: The order's number.
        amount: How much, in euros.
    """
    return pay({"order_id": order_id, "voucher": amount})
