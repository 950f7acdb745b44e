"""A tool's check, and the effects that tools share, as a worker loads and runs them."""

import pytest

from toolq import ToolContext
from toolq.core.errors import SetupError
from toolq.core.outcome import NeedsApproval, Success

GUARDED = """
from toolq import ApprovalRequired

{kind} may_refund(amount: decimal.Decimal, note, caller: ToolContext):
    assert (type(amount), note) == (decimal.Decimal, "none")
    if caller.user != "ann":
        raise ToolError("Not yours.", code="forbidden")
    if amount > 50:
        raise ApprovalRequired("Over 50.")
    return {{1: False, 2: True}}.get(amount) if amount else 1 / 0

@tool(check=may_refund, at_most_once=True)
def refund(order: str, amount: decimal.Decimal, note: str = "none"):
    raise AssertionError("A check runs no tool.")
"""


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_check_gets_the_tools_values_and_only_none_lets_a_call_through(load, kind):
    refund = load(GUARDED.format(kind=kind))["refund"]

    def verdict(amount, user="ann"):
        return refund.check({"order": "A-1", "amount": amount}, ToolContext(user=user))

    assert (verdict("20"), verdict(80)) == (Success(None), NeedsApproval("Over 50."))
    failures = [verdict(20, "bob"), verdict(1), verdict(2), verdict(0), verdict("much")]
    assert [(failure.code, failure.retry) for failure in failures] == [
        ("forbidden", False),
        ("tool_failed", False),
        ("tool_failed", False),
        ("tool_failed", True),
        ("invalid_arguments", False),
    ]


def test_a_lambda_and_a_check_of_all_keywords_work(load):
    tools = load("""
        def refund(order: str, amount: int = 5): ...
        one = tool(refund, name="one", check=lambda ctx, order, /: None if ctx.user == order else False)
        two = tool(refund, name="two", check=lambda **all: all != {"order": "a", "amount": 5} or None)
    """)
    assert [each.check({"order": "a"}, ToolContext(user="a")) for each in tools.values()] == [
        Success(None)
    ] * 2


@pytest.mark.parametrize(
    ("options", "parameters", "advice"),
    [
        ("check=lambda ordr: None", "order: str", "Did you mean 'order'"),
        ("check=True", "order: str", "the function itself"),
        ("effect='refund'", "order: str", "effect does nothing alone"),
        ("effect='refund', once_per=['order']", "order: int", "the same names and types"),
        ("effect='refund', once_per=['order_id']", "order_id: str", "the same names and types"),
    ],
)
def test_a_guard_that_could_not_hold_stops_the_worker(load, options, parameters, advice):
    with pytest.raises(SetupError, match=advice):
        load(
            "@tool(once_per=['order'])\ndef refund(order: str): ...\n"
            f"@tool({options})\ndef voucher({parameters}): ..."
        )
