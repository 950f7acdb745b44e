"""The shop's chat page in a real browser, with Django and toolq on two origins."""

import json
import os
import threading

from playwright.sync_api import expect, sync_playwright
from shop.models import Refund

from toolq.testing import Turn, call, delegate

expect.set_options(timeout=60_000)


def test_a_customer_gets_a_refund_by_chat(order, live_server, toolq_stack, monkeypatch):
    stack = toolq_stack("shop.tools", env={"TOOLQ_CORS_ORIGINS": live_server.url})
    monkeypatch.setenv("TOOLQ_URL", stack.url)
    order.customer.set_password("wonderland")
    order.customer.save()
    question, answer, gate = "Please refund my mixer.", "<b>It is paid.</b>", threading.Event()
    stack.model.script(
        delegate("order_clerk", call("my_orders"), "It is the mixer."),
        call("refund", order_id=order.id, amount=120),
        "A colleague will check it.",
        Turn(text=answer, gate=gate),
        prompt=question,
    )

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(**json.loads(os.environ["CHROMIUM"])).new_page()
        page.goto(f"{live_server.url}/chat/")
        page.get_by_label("Username").fill("alice")
        page.get_by_label("Password").fill("wonderland")
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("Message").fill(question)
        page.get_by_role("button", name="Send").click()
        shown = page.get_by_role("log").locator("p")
        expect(shown).to_have_text([question, "A colleague will check it."])

        [waiting] = stack.client.tool_calls(status="awaiting_approval")
        stack.client.approve(waiting)
        expect(page.get_by_role("status")).to_have_text("Working…")
        gate.set()
        expect(shown).to_have_text([question, "A colleague will check it.", answer])
        page.reload()
        expect(shown).to_have_text([question, "A colleague will check it.", answer])

    assert Refund.objects.get().amount == 120
