"""Whoever decides sees the customer's own words, up to the last, and nobody else's as theirs."""

import threading

from playwright.sync_api import expect

from tests.harness import unique, until
from tests.orchestrator.console.browser import return_to_tab, review
from toolq.testing import Turn, call


def test_a_card_shows_all_that_the_customer_has_written_since_the_request(site, page, visit, next_tenant):
    same, gate = {"conversation_id": unique(), "user": "ada"}, threading.Event()
    job = site.submit(Turn(text="Which?", gate=gate), call("gated", key=unique()), **same)
    until(lambda: site.requests(job))
    site.post("/v1/jobs", input="The other order.", if_busy="steer", **same)
    gate.set()
    site.wait(job)
    visit("inbox")
    review(page)
    words, approve = page.locator(".request .prose"), page.get_by_role("button", name="Approve")
    expect(words).to_have_text([job["preview"], "The other order."])

    unread, queued = "I found it. " * 20 + "Do not refund.", "שלום\nAnyone there?"
    site.post("/v1/jobs", input=unread, if_busy="steer", **same)
    site.post("/v1/jobs", input=queued, **same)
    page.route("**/inputs?*", lambda route: route.abort())
    return_to_tab(page)
    expect(page.get_by_role("article")).to_contain_text("could not be read")
    expect(approve).to_have_count(0)
    page.unroute_all()
    return_to_tab(page)
    expect(page.locator(".late .prose")).to_have_text([unread, queued])
    expect(words.last).to_have_css("unicode-bidi", "plaintext")  # each line has its own direction
    expect(approve).to_be_visible()

    page.get_by_role("link", name="Open its job").click()
    expect(page.locator(".conversation li").last).to_have_text(
        f"UserSteered{unread}The model has yet to read this."
    )
    assert next_tenant().api.get(f"/v1/conversations/{same['conversation_id']}/inputs").status_code == 404


def test_a_follow_ups_sub_agent_is_approved_on_the_customers_request(site, page, visit):
    task = site.model.script(call("transfer", account=1, amount=99), "Sent.")
    turns = call("gated", key=unique()), "Under review.", call("teller", input=task), "Asked."
    job = site.submit(*turns, tools=["gated", "teller"], detach_after=60)
    until(lambda: site.job(job)["status"] == "completed")
    site.post(f"/v1/tool-calls/{site.job(job)['tool_calls'][0]['id']}/reject")
    until(lambda: len(site.messages(job)) == 8)
    visit("inbox")
    review(page)
    expect(page.locator(".request .prose")).to_have_text([job["preview"]])

    page.get_by_role("link", name="Open its job").click()
    speakers = page.locator(".conversation h3")
    expect(speakers).to_have_text(["Calling agentThis job", "Model"])
    visit(f"jobs/{job['id']}")
    expect(speakers).to_have_text(["UserThis job", "Model", "Model", "toolq", "Model", "Model"])
    detached = site.job(job)["tool_calls"][0]["id"]
    page.route(
        f"**/v1/tool-calls/{detached}", lambda route: route.fulfill(status=404)
    )  # as once it is pruned
    visit("inbox")
    expect(review(page)).to_contain_text("first request has been pruned")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    visit("jobs")
    expect(page.locator("tbody tr").first).to_contain_text("Sub-agent · teller")


def test_a_request_to_repair_an_answer_is_not_the_users(site, page, visit):
    job = site.run("Not JSON.", "{}", output_schema={"type": "object"})
    visit(f"jobs/{job['id']}")
    expect(page.locator(".conversation h3")).to_have_text(["UserThis job", "Model", "toolq", "Model"])
