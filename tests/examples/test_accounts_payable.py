"""examples/accounts_payable passes its own tests, and works when it is deployed.

The tests of its page are in this file too, so that a parallel run starts only one deployment.
"""

import json
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.examples.payables import (
    EXAMPLE,
    PASSWORD,
    buttons_for,
    from_slack,
    new_invoice,
    payments_of,
    press,
    signed_in,
)
from tests.harness.node import installed
from tests.harness.processes import clean_environment, until
from tests.orchestrator.console.browser import launch_chromium
from toolq.testing import Turn, call

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def ada(site):
    with signed_in(site, "ada") as browser:
        yield browser


def post(site, browser, invoice):
    prompt = f"Pay {json.dumps(invoice, separators=(',', ':'))}"
    site.stack.model.script(call("pay_invoice", **invoice), "It is arranged.", prompt=prompt)
    return browser.post("/invoices", data=invoice)


def call_of(site, reply):
    """Waits until the job has gone as far as it can alone."""
    assert reply.status_code == 201, reply.text
    [payment] = site.toolq.wait(reply.json()["job"], max_wait=45).tool_calls
    return payment


def command(site, name, text):
    return from_slack(site, "command", {"user_id": f"U{name.upper()}", "text": text}).raise_for_status().text


def test_its_own_tests_pass():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:django"]
    ran = subprocess.run(command, cwd=EXAMPLE, env=clean_environment(), capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_two_people_approve_in_slack_and_the_log_names_them(site):
    invoice = new_invoice("12000.50")
    with signed_in(site, "ada") as ada:
        payment = call_of(site, post(site, ada, invoice))
    buttons = buttons_for(site, invoice)
    assert buttons["details"]["url"] == f"{site.stack.url}/#/calls/{payment.id}"

    assert press(site, buttons["approve"], "gus", secret="another").status_code == 401
    assert press(site, buttons["approve"], "gus", age=600).status_code == 401
    for name in ("ada", "bob", "stranger", "fay", "fay"):
        press(site, buttons["approve"], name).raise_for_status()
    assert [each.person for each in site.toolq.get_tool_call(payment).approvals] == ["fay"]
    assert site.outside.messages[-1]["text"] == "fay approved it: 1 of 2."
    assert payments_of(site, invoice) == []

    press(site, buttons["approve"], "gus").raise_for_status()
    assert site.toolq.get_tool_call(payment, max_wait=45).status == "completed"
    assert [each["amount"] for each in payments_of(site, invoice)] == ["12000.50"]
    log = command(site, "fay", "log")
    for entry in ("call.approved {} fay", "call.approved {} gus", "call.ended {} completed"):
        assert entry.format(invoice["number"]) in log


def test_a_rejection_in_slack_ends_the_payment(site, ada):
    invoice = new_invoice("999999999.99")
    payment = call_of(site, post(site, ada, invoice))
    press(site, buttons_for(site, invoice)["reject"], "fay").raise_for_status()
    assert site.toolq.get_tool_call(payment).error.code == "rejected"


def test_racing_payments_stay_under_the_cap_and_a_refused_invoice_has_no_job(site, ada):
    invoices = [new_invoice("6000", "mueller") for _ in range(8)]
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda invoice: post(site, ada, invoice), invoices * 2))
    assert sorted(reply.status_code for reply in replies) == [201] * 8 + [409] * 8

    calls = [call_of(site, reply) for reply in replies if reply.is_success]
    statuses = [site.toolq.get_tool_call(each, max_wait=45).status for each in calls]
    assert sorted(statuses) == ["awaiting_approval"] * 4 + ["completed"] * 4
    assert len(payments_of(site, *invoices)) == 4
    assert sum("mueller" in job.preview and not job.follows for job in site.toolq.jobs()) == 8


def test_the_pause_holds_a_payment_and_loses_nothing(site, ada):
    invoice = new_invoice("1")
    assert "Only the finance team" in command(site, "ada", "pause")
    assert "fay paused" in command(site, "fay", "pause")
    job = post(site, ada, invoice).json()["job"]
    until(
        lambda: [
            each
            for each in site.toolq.get(job).tool_calls
            if each.waiting and each.waiting.reason == "paused"
        ]
    )
    assert payments_of(site, invoice) == []
    command(site, "fay", "resume")
    assert len(until(lambda: payments_of(site, invoice))) == 1


def test_a_payment_waits_for_its_date_and_the_summary_for_monday(site, ada):
    due = date.today() + timedelta(days=30)
    waiting = call_of(site, post(site, ada, new_invoice("1", due=due))).waiting
    assert (waiting.reason, waiting.until.date()) == ("scheduled", due)

    schedule = site.toolq.get_schedule("weekly-summary")
    assert {f"{at.astimezone(ZoneInfo('Europe/Berlin')):%a %H:%M}" for at in schedule.next_runs} == {
        "Mon 08:00"
    }
    assert schedule.job["agent"] == "reporter"


def test_bad_requests_are_refused(site, ada):
    changes = [{"amount": each} for each in ("-1", "1e400", "NaN", "0.001")]
    changes += [{"number": "A\x00"}, {"number": "\u202eA"}, {"supplier": "nobody"}, {"due": "31.02."}]
    for change in changes:
        assert ada.post("/invoices", data=new_invoice("1") | change).status_code == 422, change

    with httpx2.Client(base_url=site.url, trust_env=False) as stranger:
        assert stranger.post("/session", data={"name": "ada", "password": "\x00"}).status_code == 401
        assert stranger.post("/session", data={"name": "ada\x00", "password": "x"}).status_code == 422
        for path in ("/token", "/invoices", "/hooks/toolq", "/hooks/slack/buttons", "/hooks/slack/command"):
            assert stranger.post(path, data=new_invoice("1")).status_code == 401, path


# The chat page, on the real `useChat` in a real browser


@pytest.fixture(scope="module")
def chromium():
    subprocess.run(["npm", "run", "build"], cwd=installed(EXAMPLE / "page"), check=True)
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture
def page(site, chromium):
    errors = []
    with chromium.new_context() as context:
        context.on("weberror", lambda error: errors.append(error.error.stack))
        page = context.new_page()
        page.goto(site.url)
        yield page
    assert errors == []


def sign_in(page, name, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    button(page, "Sign in").click()


def button(page, name):
    return page.get_by_role("button", name=name)


def say(site, page, text, *turns):
    site.stack.model.script(*turns, prompt=text)
    page.get_by_label("Message").fill(text)
    button(page, "Send").click()


def last_answer(page):
    return page.locator("article.assistant").last


def long_text(word, count=30):
    return " ".join(f"{word}{number}" for number in range(count))


def test_three_turns_survive_a_reload_and_a_killed_orchestrator(site, page):
    sign_in(page, "ada")
    first = ["<b>Grüße</b> 請求書 🧾?", "<img src=x onerror=alert(1)> مرحبا"]
    say(site, page, first[0], first[1])
    expect(page.locator("article")).to_have_text(first)

    say(site, page, "Second.", Turn(text=long_text("two"), pace=0.08))
    expect(last_answer(page)).to_contain_text("two1")
    page.reload()
    expect(last_answer(page)).to_contain_text("two29")

    say(
        site,
        page,
        "Third.",
        Turn(text=long_text("three"), failures=[Turn(text=long_text("lost", 900), pace=0.1)]),
    )
    expect(last_answer(page)).to_contain_text("lost1")
    page.get_by_label("Message").fill("A draft")
    site.stack.orchestrators[-1].signal_all(signal.SIGKILL)
    try:
        expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    finally:
        site.stack.start_orchestrator()

    expect(page.locator("article")).to_have_text(
        [*first, "Second.", long_text("two"), "Third.", long_text("three")]
    )
    expect(page.get_by_label("Message")).to_have_value("A draft")
    expect(page.get_by_role("status")).to_have_count(0)


def test_an_uploaded_invoice_awaits_approval_and_its_answer_arrives_by_itself(site, page):
    invoice, name = new_invoice("10500"), "Müller 請求書.pdf"
    pdf = b"%PDF-1.4\n" + random.randbytes(100_000)
    sign_in(page, "ada")
    page.get_by_label("Invoice").set_input_files({"name": name, "mimeType": "application/pdf", "buffer": pdf})

    def record(_):
        [request] = site.stack.model.requests("Pay this.")
        return call("record_invoice", **invoice, document=re.search(r"file_\w{20,}", str(request.body))[0])

    say(site, page, "Pay this.", record, call("pay_invoice", **invoice), "It is under review.", "It is paid.")
    expect(last_answer(page)).to_contain_text(
        "record invoice: completedpay invoice: awaiting approvalIt is under review."
    )
    expect(page.locator("article.user").last).to_contain_text(name)

    for approver in ("fay", "gus"):
        press(site, buttons_for(site, invoice)["approve"], approver).raise_for_status()
    expect(last_answer(page)).to_have_text("It is paid.")
    expect(page.get_by_role("log")).to_contain_text("pay invoice: completed")
    assert len(payments_of(site, invoice)) == 1


def test_stop_cancels_the_job_and_a_message_whose_reply_was_lost_makes_one(site, page):
    sign_in(page, "fay")
    say(site, page, "Take your time.", Turn(text="Never.", gate=threading.Event()))
    button(page, "Stop").click()
    expect(last_answer(page)).to_have_text("Stopped.")

    page.route("**/v1/ui/vercel", lambda route: (route.fetch(), route.abort()), times=1)
    say(site, page, "Just once.", "Once.")
    button(page, "Try again").click()
    expect(page.locator("article")).to_have_text(["Take your time.", "Stopped.", "Just once.", "Once."])
    assert [job.status for job in site.toolq.jobs(user="fay")] == ["completed", "cancelled"]


def test_two_people_share_a_browser_and_no_messages(site, page):
    sign_in(page, "bob", "wrong")
    expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
    sign_in(page, "bob")
    say(site, page, "Bob asks.", "For Bob.")
    expect(last_answer(page)).to_have_text("For Bob.")
    other_tab = page.context.new_page()
    other_tab.goto(site.url)
    expect(other_tab.locator("article")).to_have_text(["Bob asks.", "For Bob."])

    button(other_tab, "Sign out").click()
    expect(button(page, "Sign in")).to_be_visible()
    sign_in(other_tab, "gus")
    say(site, page, "Gus asks.", "For Gus.")
    expect(page.locator("article")).to_have_text(["Gus asks.", "For Gus."])
    assert "Bob" not in str(site.stack.model.requests("Gus asks."))
