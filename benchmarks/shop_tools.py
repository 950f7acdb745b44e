"""Forty tools with descriptions and schemas of the size that an application's have."""

from datetime import date
from typing import Literal

from pydantic import BaseModel, Field

from toolq import tool


class Address(BaseModel):
    street: str = Field(description="The street and the number of the house.")
    city: str
    country: str = Field(description="The country's code of two letters.", pattern="^[A-Z]{2}$")


def act(
    a: int,
    b: int,
    status: Literal["open", "paid", "shipped", "returned", "cancelled"] = "open",
    since: date | None = None,
    address: Address | None = None,
    tags: list[str] | None = None,
) -> str:
    """Work on one of the shop's records for the customer in this conversation.

    Look the record up first, and tell the customer what has changed. Never guess a number.

    Args:
        a: The customer's number, as it is on their invoices.
        b: The record's number, from an earlier search.
        status: Only records with this status are considered.
        since: Records from before this day are left out.
        address: Where to send goods or letters, if not to the usual address.
        tags: Labels that staff can search for later.
    """
    return f"{a + b} " + "The record was found, and is in order. " * 25


_RECORDS = ("order", "invoice", "refund", "shipment", "customer", "ticket", "coupon", "product")
NAMES = [f"{verb}_{record}" for verb in ("find", "list", "create", "change", "close") for record in _RECORDS]
globals().update({name: tool(act, name=name) for name in NAMES})
