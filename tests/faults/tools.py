"""Tools that only some workers serve. Those that say `version` differ by the variable of that name."""

import os

from celery import Celery, current_app, shared_task

from tests.harness import tools as common
from toolq import tool

VERSION = os.environ.get("VERSION", "old")

tool(common.act, name="brief", timeout=8, retries=0)
tool(common.act, name="rare")


def version() -> str:
    return VERSION


tool(version, name="described", description=f"The {VERSION} wording.")
tool(version, name="loosened", approval=VERSION == "old")
tool(version, name="tightened", approval=VERSION == "new")
tool(common.act, name="once_in_old", at_most_once=VERSION == "old", backoff=0.05)
tool(common.act, name="once_in_new", at_most_once=VERSION == "new", backoff=0.05)
for name in ("by_card", "by_voucher"):
    tool(common.act, name=name, once_per=["key"], effect="payment" if VERSION == "joined" else None)

shop = Celery("shop")


@shared_task(name="shop.send_receipt")
def send_receipt(order):
    raise AssertionError("Only the shop's own workers run this.")


@tool
def order(number: int) -> str:
    """Hands work to the shop's own Celery."""
    send_receipt.delay(number)
    return current_app.main
