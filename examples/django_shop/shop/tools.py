"""`manage.py toolq dev` and `manage.py toolq worker` find this module by its name."""

from decimal import Decimal

from django.db.models import QuerySet

from shop.models import Order, Refund
from shop.tasks import send_receipt
from toolq import Agent, ApprovalRequired, ToolContext, ToolError, tool


@tool(read_only=True)
def my_orders(ctx: ToolContext) -> QuerySet:
    """List the customer's orders."""
    return Order.objects.filter(customer__username=ctx.user).order_by("id").values("id", "item", "paid")


def may_refund(order_id: int, amount: Decimal, ctx: ToolContext) -> None:
    # Another customer's order is `not_found`, and takes no hold that would block its owner.
    order = Order.objects.get(id=order_id, customer__username=ctx.user)
    if not 0 < amount <= order.paid:
        raise ToolError(f"The amount must be over 0, and at most the {order.paid} that was paid.")
    if amount > 50:
        raise ApprovalRequired("Over 50 euros.")


@tool(check=may_refund, once_per=["order_id"])
def refund(order_id: int, amount: Decimal) -> str:
    """Refund an order to the customer's card. The amount is in euros."""
    send_receipt.delay(Refund.objects.create(order_id=order_id, amount=amount).id)
    return f"Refunded {amount:.2f} euros."


@tool(check=may_refund, once_per=["order_id"], effect="refund")
def give_voucher(order_id: int, amount: Decimal) -> str:
    """Refund an order as a voucher. The amount is in euros."""
    send_receipt.delay(Refund.objects.create(order_id=order_id, amount=amount, as_voucher=True).id)
    return f"Gave a voucher for {amount:.2f} euros."


order_clerk = Agent(
    "order_clerk",
    description="Finds the customer's orders, with their ids and what was paid.",
    instructions="Answer from the customer's orders, and give each one's id.",
    tools=[my_orders],
)

support = Agent(
    "support",
    instructions="You work at a shop's support desk. Ask the clerk about an order first. Answer briefly.",
    tools=[order_clerk, refund, give_voucher],
    detach_after=30,  # so that the chat goes on while a refund awaits a person
)
