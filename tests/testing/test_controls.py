"""Caps and `verify`, as a tool's author meets them."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator

from toolq import ApprovalRequired, Cap, Deferred, ToolError, tool
from toolq.core.errors import SetupError
from toolq.testing import call, run_inline

DAY = 86400


def outcomes(job):
    return [each.error.code if each.error else each.result or each.status for each in job.tool_calls]


@tool(caps=[Cap(1000, of="amount", per=["supplier"])])
def pay(supplier: str, amount: Decimal | None = None, refuse: bool = False) -> str:
    if refuse:
        raise ToolError("No such account.")
    return "paid"


def test_a_cap_sums_each_suppliers_calls_over_a_sliding_window(tmp_path):
    def paying(supplier, amount, later_by=0, **more):
        asked = call("pay", supplier=supplier, amount=amount, **more)
        return run_inline([pay], asked, data_folder=tmp_path, later_by=later_by)

    assert outcomes(paying("Acme", 900, refuse=True)) == ["tool_failed"]
    assert outcomes(paying("Acme", "600.10")) == outcomes(paying("Other", 1000)) == ["paid"]
    assert outcomes(paying(" acme", "399.90", later_by=DAY / 2)) == ["paid"]
    [waiting] = paying("ACME", -0.01).tool_calls
    assert waiting.approval_reason == (
        "The sum of amount for this supplier is capped at 1,000 in 1 day. "
        "It stands at 1,000, and this call adds 0.01."
    )
    assert outcomes(paying("Acme", 601, later_by=DAY / 2 + 1)) == ["awaiting_approval"]
    assert outcomes(paying("Acme", 600)) == ["paid"]


def test_a_call_with_no_amount_or_a_vast_one_needs_a_person():
    job = run_inline([pay], [call("pay", supplier="a"), call("pay", supplier="b", amount="9" * 400)])
    assert (
        outcomes(job) == ["awaiting_approval"] * 2 and "gives no amount" in job.tool_calls[0].approval_reason
    )


def test_an_approved_call_counts_and_a_check_and_a_cap_each_get_their_approval(tmp_path):
    def may_send(cents: int):
        if cents > 5000:
            raise ApprovalRequired("Large.")

    @tool(check=may_send, caps=[Cap(1000, of="cents", role="finance")])
    def send(cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> str:
        return "sent"

    job = run_inline([send], call("send", cents=60), approve={"fay": ["finance"]}, data_folder=tmp_path)
    assert outcomes(job) == ["sent"] and len(job.tool_calls[0].approvals) == 2
    [small] = run_inline([send], call("send", cents=1), approve={"sam": []}, data_folder=tmp_path).tool_calls
    assert small.approval_role == "finance" and "stands at 6,000" in small.approval_reason


def test_tools_with_one_effect_share_a_count_for_each_user(tmp_path):
    mail = tool(lambda: "sent", name="mail", effect="notify", caps=[Cap(1, per=["ctx.user"])])
    text = tool(lambda: "sent", name="text", effect="notify", once_per=lambda ctx: ctx.call_id)
    said = [
        outcomes(run_inline([mail, text], call(name), user=user, data_folder=tmp_path))
        for name, user in (("mail", "ada"), ("text", "bob"), ("text", "ada"))
    ]
    assert said == [["sent"], ["sent"], ["awaiting_approval"]]


@pytest.mark.parametrize(
    ("cap", "message"),
    [
        (Cap(5, of="amout"), "Did you mean 'amount'"),
        (Cap(-5), "no negative"),
        (Cap(5, per="supplier"), "a list"),
    ],
)
def test_a_wrong_cap_is_refused_with_the_fix(cap, message):
    with pytest.raises((SetupError, ValueError), match=message):
        run_inline([tool(pay.__wrapped__, caps=[cap])])


def verified(*answers, failure=ConnectionResetError, **options):
    """A payment whose reply is lost, and a bank that gives these answers, the last of them for ever."""
    asks, payments = [], []

    def ask_bank(invoice: str):
        answer = answers[min(len(asks), len(answers) - 1)]
        asks.append(invoice)
        if isinstance(answer, Exception):
            raise answer
        return answer

    @tool(verify=ask_bank, once_per=["invoice"], **options)
    def wire(invoice: str):
        payments.append(invoice)
        raise failure

    return wire, asks, payments


NO = ToolError("No such payment.", code="not_paid")


def test_a_payment_that_lands_late_is_found_and_the_jobs_clock_waits():
    wire, asks, payments = verified(*[NO] * 8, {"paid": True})
    job = run_inline([wire], *[call("wire", invoice="A")] * 2, timeout=5)
    assert outcomes(job) == [{"paid": True}] * 2 and (len(asks), payments) == (9, ["A"])
    assert job.tool_calls[0].resolution.by == "verify"


def test_a_no_counts_only_after_verify_after_and_then_frees_the_hold_and_the_cap():
    wire, _, payments = verified(NO, verify_after=100, caps=[Cap(1)])
    job = run_inline([wire], *[call("wire", invoice="A")] * 2)
    assert outcomes(job) == ["not_paid"] * 2 and payments == ["A", "A"]
    first = job.tool_calls[0]
    assert 100 <= (first.finished_at - first.attempts[0].finished_at).total_seconds() < 110


@pytest.mark.parametrize("answer", [None, False, ConnectionError(), ToolError("Busy.", retry=True)])
def test_a_bank_that_cannot_tell_is_asked_five_times_and_then_a_person(answer):
    wire, asks, payments = verified(answer, verify_after=0)
    job = run_inline([wire], call("wire", invoice="A"))
    assert outcomes(job) == ["outcome_unknown"] and job.tool_calls[0].resolvable
    assert (len(asks), payments) == (5, ["A"])


def test_a_run_outlasts_the_verification_of_a_detached_call():
    wire, _, _ = verified(NO)
    job = run_inline([wire], call("wire", invoice="A"), detach_after=5)
    assert outcomes(job) == ["not_paid"] and job.tool_calls[0].detached


def test_a_tools_own_refusal_is_not_verified():
    wire, asks, _ = verified("paid", failure=NO)
    assert outcomes(run_inline([wire], call("wire", invoice="A"))) == ["not_paid"] and not asks


def test_a_deferred_call_is_not_verified_while_its_callback_may_come():
    wire, asks, _ = verified("paid", failure=Deferred)
    assert outcomes(run_inline([wire], call("wire", invoice="A"))) == ["awaiting_result"] and not asks


def paid_by_version(folder, amount, name="pay", later_by=0, **versions):
    """Deploy tools, each given as its effect and the windows of its caps, and call one of them."""
    tools = [
        tool(
            pay.__wrapped__,
            name=each,
            effect=effect,
            caps=[Cap(1000, "amount", ["supplier"], w) for w in windows],
        )
        for each, (effect, *windows) in versions.items()
    ]
    asked = call(name, supplier="Acme", amount=amount)
    return outcomes(run_inline(tools, asked, data_folder=folder, later_by=later_by)) == ["paid"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("pay", DAY), ("pay", 7 * DAY)),
        (("pay", DAY), ("pay", DAY / 2)),
        (("pay", DAY), ("payment", DAY)),
        (("payment", DAY, 7 * DAY), ("payout", 2 * DAY)),
        (("pay", DAY, 7 * DAY), ("pay", 7 * DAY)),
    ],
)
def test_a_deploy_keeps_what_was_spent_and_counts_it_once(tmp_path, old, new):
    assert paid_by_version(tmp_path, 600, pay=old)
    assert [paid_by_version(tmp_path, amount, pay=new) for amount in (401, 400, 1)] == [False, True, False]
    assert not paid_by_version(tmp_path, 1, pay=old)


def test_a_shorter_window_leaves_out_what_was_spent_before_it(tmp_path):
    assert paid_by_version(tmp_path, 1000, pay=("pay", DAY))
    assert paid_by_version(tmp_path, 1000, later_by=3601, pay=("pay", 3600))


def test_tools_that_come_to_share_an_effect_add_up_their_sums_and_may_part_again(tmp_path):
    apart = {"pay": ("pay", DAY), "wire": ("wire", DAY)}
    shared = dict.fromkeys(apart, ("money", DAY))
    assert paid_by_version(tmp_path, 300, "pay", **apart) and paid_by_version(tmp_path, 600, "wire", **apart)
    assert [paid_by_version(tmp_path, amount, **shared) for amount in (101, 100)] == [False, True]
    parted = shared | {"pay": ("pay", DAY)}
    assert not paid_by_version(tmp_path, 601, **parted)
    assert paid_by_version(tmp_path, 1000, "wire", later_by=DAY + 1, **parted)
    assert paid_by_version(tmp_path, 1000, **parted)


@tool(once_per=["order_id"])
def refund(order_id: str) -> str:
    """Refund an order."""
    return "refunded"


def test_a_renamed_tool_is_paused_but_another_tool_in_the_same_folder_is_not(tmp_path, caplog):
    def run(name, **options):
        served = tool(refund.__wrapped__, name=name, once_per=["order_id"], **options)
        return outcomes(run_inline([served], call(name, order_id="A"), data_folder=tmp_path))

    assert run("refund") == run("ship", description="Ship an order.") == ["refunded"]
    with pytest.raises(TimeoutError, match="`repay` is paused, because"):
        run("repay")
    assert 'give it `effect="refund"`' in caplog.text
    assert run("repay", effect="refund") == ["duplicate_call"]


def test_a_changed_cap_is_recounted_from_the_arguments_unless_a_validator_changes_them(tmp_path):
    def send(supplier: str, amount: Decimal, cents: Annotated[int, AfterValidator(lambda n: n * 100)] = 0):
        return "sent"

    def run(cap, supplier, amount):
        asked = call("send", supplier=supplier, amount=amount)
        return outcomes(run_inline([tool(send, caps=[cap])], asked, data_folder=tmp_path))

    assert run(Cap(5), "Acme", "600.50") == ["sent"]
    by_supplier = Cap(1000, of="amount", per=["supplier"])
    assert [run(by_supplier, name, 400) for name in ("ACME ", "Other")] == [["awaiting_approval"], ["sent"]]
    with pytest.raises(TimeoutError, match="paused"):
        run(Cap(1000, of="cents"), "Acme", 1)
