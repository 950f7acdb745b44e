"""Jobs in the test's own thread and transaction."""

from shop.models import Refund
from shop.tools import give_voucher, my_orders, refund

from toolq.testing import call, run_inline

TOOLS = [my_orders, refund, give_voucher]


def refunded():
    return list(Refund.objects.values_list("amount", flat=True))


def test_customers_see_their_own_orders(order):
    [mine] = run_inline(TOOLS, call("my_orders"), user="alice").tool_calls
    [others] = run_inline(TOOLS, call("my_orders"), user="bob").tool_calls

    assert mine.result == [{"id": order.id, "item": "mixer", "paid": "120.00"}]
    assert others.result == []


def test_a_small_refund_goes_out_once_with_a_receipt(order, mailoutbox):
    asked = call("refund", order_id=order.id, amount=20)

    job = run_inline(TOOLS, asked, asked, user="alice")

    assert [each.result for each in job.tool_calls] == ["Refunded 20.00 euros."] * 2
    assert refunded() == [20]
    assert [mail.to for mail in mailoutbox] == [["alice@example.com"]]


def test_another_customers_order_is_not_found(order):
    [refused] = run_inline(TOOLS, call("refund", order_id=order.id, amount=20), user="bob").tool_calls

    assert refused.error.code == "not_found"
    assert refunded() == []


def test_a_large_refund_waits_for_a_person(order):
    asked = call("refund", order_id=order.id, amount=120)

    [waiting] = run_inline(TOOLS, asked, user="alice").tool_calls
    [rejected] = run_inline(TOOLS, asked, user="alice", approve=False).tool_calls
    assert (waiting.status, waiting.approval_reason) == ("awaiting_approval", "Over 50 euros.")
    assert rejected.status == "failed" and refunded() == []

    run_inline(TOOLS, asked, user="alice", approve=True)
    assert refunded() == [120]


def test_a_refunded_order_gets_no_voucher(order):
    turns = call("refund", order_id=order.id, amount=50), call("give_voucher", order_id=order.id, amount=50)

    job = run_inline(TOOLS, *turns, user="alice")

    assert job.tool_calls[1].error.code == "duplicate_call"
    assert refunded() == [50]
