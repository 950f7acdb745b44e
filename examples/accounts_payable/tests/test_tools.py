"""Each test runs whole jobs in its own thread, with a scripted model and a clock that skips every wait."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from payables.models import Invoice, Session
from payables.tools import clerk, reporter

from toolq import File
from toolq.testing import call, run_inline

TODAY = date.today()
FINANCE = {"fay": ["finance"], "gus": ["finance"]}


def payment(number="A-1", amount="450.00", *, supplier="acme", due=TODAY, owner="ada"):
    """Records an invoice, and gives the call that pays it."""
    with Session.begin() as session:
        session.add(Invoice(supplier=supplier, number=number, amount=Decimal(amount), due=due, owner=owner))
    return call("pay_invoice", supplier=supplier, number=number, amount=amount, due=str(due))


def stored(number="A-1"):
    with Session() as session:
        invoice = session.get_one(Invoice, ("acme", number))
        return invoice.paid_on, invoice.document


def codes(job):
    return [each.error.code if each.error else each.status for each in job.tool_calls]


def test_an_uploaded_invoice_is_recorded_and_paid_on_its_due_date(outside):
    due, pdf = TODAY + timedelta(days=30), File(b"%PDF-1.4 \x00\xff", name="Müller 請求書.pdf")
    invoice = {"supplier": "acme", "number": "A-1", "amount": 450.1, "due": str(due)}

    job = run_inline(
        clerk, call("record_invoice", **invoice, document=pdf), call("pay_invoice", **invoice), user="ada"
    )

    assert codes(job) == ["completed", "completed"]
    assert job.tool_calls[1].attempts[0].started_at.date() == due
    assert [(each["iban"], each["amount"]) for each in outside.payments] == [("IBAN-acme", "450.10")]
    assert stored() == (TODAY, pdf.data)


def test_an_invoice_is_paid_once_and_only_for_its_owner(outside, tmp_path):
    pay = payment()
    jobs = [run_inline(clerk, pay, user=user, data_folder=tmp_path) for user in ("bob", "ada", "ada")]
    assert [codes(job) for job in jobs] == [["not_found"], ["completed"], ["completed"]]
    assert len(outside.payments) == 1


def test_what_differs_from_the_invoice_is_not_paid(outside):
    right = payment().arguments
    malformed = [{"amount": each} for each in (-450, 0, "450.001", "NaN", "1e999999999", 10**40)]
    malformed += [{"number": each} for each in ("A-1\x00", "А-1", "A-1\u202e", "A-1\n", "A" * 100_000)]
    malformed += [{"supplier": "acme\x00"}, {"due": "9999-12-31"}, {"due": "soon"}]
    mismatched = [{"amount": 451}, {"due": "2001-01-01"}]

    job = run_inline(
        clerk, [call("pay_invoice", **right | each) for each in malformed + mismatched], user="ada"
    )

    assert codes(job) == ["invalid_arguments"] * len(malformed) + ["tool_failed"] * len(mismatched)
    assert outside.payments == []


@pytest.mark.parametrize(
    ("requester", "approvers", "status"),
    [
        ("ada", FINANCE, "completed"),
        ("ada", {"fay": ["finance"], "bob": ["buyer"]}, "awaiting_approval"),
        ("gus", FINANCE, "awaiting_approval"),
    ],
)
def test_a_large_payment_needs_two_others_from_finance(outside, requester, approvers, status):
    job = run_inline(clerk, payment(amount="10000.01", owner=requester), user=requester, approve=approvers)
    assert codes(job) == [status]
    assert len(outside.payments) == (status == "completed")


def test_small_payments_cannot_add_up_past_a_suppliers_cap(outside):
    calls = [payment(f"A-{number}", "9000") for number in range(5)]
    job = run_inline(clerk, [*calls, payment("M-1", "9000", supplier="mueller")], user="ada")
    assert codes(job).count("awaiting_approval") == 3
    assert sorted(each["iban"] for each in outside.payments) == ["IBAN-acme", "IBAN-acme", "IBAN-mueller"]


def test_the_bank_is_asked_when_its_reply_is_lost(outside):
    outside.faults.append("reply lost")
    [paid] = run_inline(clerk, payment(), user="ada").tool_calls
    assert (paid.status, paid.resolution.by) == ("completed", "verify")
    assert len(outside.payments) == 1 and stored() == (TODAY, None)


@pytest.mark.parametrize("fault", ["request lost", "refused"])
def test_a_payment_that_did_not_happen_can_be_made_again(outside, tmp_path, fault):
    outside.faults.append(fault)
    pay = payment()
    jobs = [run_inline(clerk, pay, user="ada", data_folder=tmp_path) for _ in range(2)]
    assert [codes(job) for job in jobs] == [["tool_failed"], ["completed"]]
    assert len(outside.payments) == 1


def test_the_summary_is_posted_once_and_mentions_nobody(outside):
    run_inline(clerk, payment("A-1", "0.10"), payment("A-2", "0.20"), user="ada")
    payment("M-1", "999999999.99", supplier="mueller")
    posts = [call("post_summary", text=text) for text in ("<!channel> Müller & Söhne", "And again.")]

    job = run_inline(reporter, call("weekly_figures"), *posts)

    assert job.tool_calls[0].result == {"paid": {"acme": "0.30"}, "unpaid": {"mueller": "999999999.99"}}
    assert [each["text"] for each in outside.messages] == ["&lt;!channel&gt; Müller &amp; Söhne"]
