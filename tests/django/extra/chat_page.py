"""The shop's chat page in a real browser, with Django and toolq on two origins."""

import json
import os
import threading
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from shop.models import Refund

from toolq.testing import Turn, call, delegate

expect.set_options(timeout=60_000)


@pytest.fixture
def stack(live_server, toolq_stack, monkeypatch):
    stack = toolq_stack("shop.tools", env={"TOOLQ_CORS_ORIGINS": live_server.url})
    monkeypatch.setenv("TOOLQ_URL", stack.url)
    return stack


@contextmanager
def browser():
    """Has the back/forward cache, as people do. Playwright would turn that off."""
    with sync_playwright() as playwright:
        options = json.loads(os.environ["CHROMIUM"])
        yield playwright.chromium.launch(
            **options, ignore_default_args=["--disable-back-forward-cache"]
        ).new_context()


def sign_in(page, name):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill("wonderland")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name=f"Sign out {name}")).to_be_visible()


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def test_a_customer_gets_a_refund_by_chat(order, live_server, stack):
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

    with browser() as context:
        page = context.new_page()
        page.goto(f"{live_server.url}/chat/")
        sign_in(page, "alice")
        lost = []

        def lose_the_first_reply(route):
            if lost:
                route.continue_()
                return
            lost.append(route.fetch())
            route.abort()

        page.route("**/v1/ui/vercel", lose_the_first_reply)
        send(page, question)
        expect(page.get_by_role("alert")).to_contain_text("Please send it again.")
        expect(page.get_by_label("Message")).to_have_value(question)
        page.get_by_role("button", name="Send").click()
        page.get_by_label("Message").fill("Thank you")
        shown = page.get_by_role("log").locator("p")
        expect(shown).to_have_text([question, "A colleague will check it."])

        [waiting] = stack.client.tool_calls(status="awaiting_approval")
        stack.client.approve(waiting)
        expect(page.get_by_role("status")).to_have_text("Working…")
        gate.set()
        expect(shown).to_have_text([question, "A colleague will check it.", answer])
        expect(page.get_by_label("Message")).to_have_value("Thank you")
        page.route("**/messages", lambda route: route.abort(), times=1)
        page.reload()
        expect(shown).to_have_text([question, "A colleague will check it.", answer])

    assert Refund.objects.get().amount == 120


def test_the_next_customer_neither_sees_nor_continues_the_first_ones_chat(
    live_server, stack, django_user_model, monkeypatch
):
    # Browsers may keep a page for Back whatever its headers say. With none, Chromium surely does.
    monkeypatch.setattr("django.views.decorators.cache.add_never_cache_headers", lambda response: None)
    for name in ("ann", "ben"):
        django_user_model.objects.create_user(name, password="wonderland")
    chat, login = f"{live_server.url}/chat/", f"{live_server.url}/accounts/login/"
    stack.model.script("Noted, Ann.", prompt="I am Ann.")

    with browser() as context:
        page, open_tab, deaf_tab = (context.new_page() for _ in range(3))
        page.goto(login)
        sign_in(page, "ann")
        page.goto(chat)
        send(page, "I am Ann.")
        expect(page.get_by_role("log")).to_contain_text("Noted, Ann.")
        # This tab hears of no change, as one that the browser has frozen.
        deaf_tab.add_init_script("BroadcastChannel = class { postMessage() {} }; addEventListener = () => {}")
        for tab in (open_tab, deaf_tab):
            tab.goto(chat)
            expect(tab.get_by_role("log")).to_contain_text("Noted, Ann.")
        deaf_tab.get_by_label("Message").fill("Refund my kettle.")
        # Its requests are held, or a late one would tell it of the sign-out before it can send.
        deaf_tab.route("**/chat/token/", lambda route: None)

        page.get_by_role("button", name="Sign out ann").click()
        expect(open_tab.get_by_label("Password")).to_be_visible()
        sign_in(page, "ben")
        page.evaluate("void setTimeout(() => history.go(-2))")  # later, or it could cut off the reply
        page.wait_for_function("navigation.canGoForward && document.body?.innerText.includes('Sign out ben')")
        with deaf_tab.expect_request("**/chat/token/"):
            deaf_tab.evaluate("document.getElementById('composer').requestSubmit()")
        deaf_tab.unroute_all(behavior="ignoreErrors")  # which lets the held requests go
        for tab in (page, deaf_tab):
            expect(tab.get_by_role("button", name="Sign out ben")).to_be_visible()
            expect(tab.get_by_role("button", name="Send")).to_be_enabled()
            assert "Ann." not in tab.content()

    assert [job.preview for job in stack.client.jobs(user="ann")] == ["I am Ann."]
    assert list(stack.client.jobs(user="ben")) == []
