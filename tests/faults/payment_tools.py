"""A payment with every control, for a chaos run. The ledger is the bank."""

import json
import time
from datetime import datetime

from tests.harness.tools import FOLDER, note
from toolq import ApprovalRequired, Cap, ToolContext, ToolError, tool


def may_transfer(amount: int):
    if amount > 80:
        raise ApprovalRequired("That is much.", role="finance", approvals=2)


def ask_bank(key: str):
    if any(
        json.loads(line)["key"] == key
        for line in (FOLDER / "ledger").read_text().split("\n")[:-1]
        if key in line
    ):
        return "paid"
    raise ToolError("There is no such payment.")


# `verify_after` outlasts the longest freeze, after which a lost worker may still pay.
@tool(
    check=may_transfer,
    verify=ask_bank,
    verify_after=30,
    backoff=0.2,
    caps=[Cap(100, of="amount", per=["payee"])],
)
def transfer(key: str, payee: str, amount: int, loses_reply: bool, ctx: ToolContext) -> str:
    time.sleep(0.1)
    note(key, "start", ctx, payee=payee, amount=amount, approvers=[each["person"] for each in ctx.approvals])
    if loses_reply:
        raise ConnectionResetError
    return "paid"


@tool(run_at="due", once_per=["key"])
def pay_when_due(key: str, due: datetime, ctx: ToolContext) -> str:
    note(key, "start", ctx)
    return "paid"
