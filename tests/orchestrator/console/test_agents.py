"""Agents and their trees, long chats, replays, direct calls, and what it all costs."""

import threading

from playwright.sync_api import expect

from tests.harness import unique, until
from tests.orchestrator.console import MARKUP
from tests.orchestrator.console.browser import review
from toolq.orchestrator.loop import summaries
from toolq.testing import Turn, call


def test_an_agents_job_is_found_and_shows_its_tree_and_its_sub_agents_approval(site, page, visit):
    task = site.model.script(call("transfer", account=1, amount=99), "Sent.", prompt=f"{unique()} {MARKUP}")
    site.run("Of no agent.")
    job = site.run(call("teller", input=task), "Done.", agent="front")
    visit("agents")
    page.get_by_role("article", name="front").get_by_role("link", name="Its jobs").click()
    expect(page.get_by_label("Agent")).to_have_value("front")
    page.locator("tbody tr").click()
    tree = page.get_by_role("region", name="Sub-agents").get_by_role("listitem")
    expect(tree).to_contain_text(["front", f"teller {task}"])
    expect(review(page).locator(".request .prose")).to_have_text(job["preview"])
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("article")).to_contain_text("Approved")
    page.go_back()
    expect(tree).to_contain_text(["Completed", "Completed"])
    expect(page.locator(".legend")).to_contain_text("Sub-agent")

    replay = site.post(f"/v1/jobs/{job['id']}/replay")
    page.get_by_role("link", name="front", exact=True).click()
    cells = page.get_by_role("region", name="Versions").get_by_role("cell")
    expect(cells).to_contain_text([f"{job['agent_version']} Current", "1", "0"])
    visit(f"jobs?until={replay['created_at'].replace('+', '%2B')}")
    expect(page.locator("tbody td:nth-child(4)")).to_have_text(["220", "220", "110"])  # each counts once


def test_a_completed_job_shows_its_open_calls_their_progress_and_their_follow_ups(site, page, visit):
    key = unique()
    calls = [call("count", key=key), call("gated", key=key), call("work", key=unique(), then="defer")]
    job = site.run(calls, "They are under way.", detach_after=0.2)
    visit(f"jobs/{job['id']}")
    expect(page.locator(".verdict")).to_have_text("Completed3 calls still open")
    counting, gated, deferred = (page.get_by_label("Detached calls").locator("li").nth(n) for n in range(3))
    expect(counting).to_contain_text("row 5000")
    expect(counting.get_by_role("progressbar")).to_have_attribute("value", "0.5")
    expect(deferred).to_contain_text("Awaiting result")
    expect(page.locator(".legend")).to_contain_text("Awaiting a deferred outcome")

    gated.get_by_role("link").click()
    page.get_by_role("button", name="Cancel call").click()
    page.get_by_role("button", name="Yes, cancel the call").click()
    expect(page.get_by_role("article")).to_contain_text("Cancelled")
    page.go_back()
    expect(gated).to_contain_text("Cancelled")
    site.open_gate(key)
    counting.get_by_role("link", name="Open its follow-up").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("The outcome of count")
    statuses = [each["status"] for each in site.job(job)["tool_calls"]]
    assert statuses == ["completed", "cancelled", "awaiting_result"]


def test_the_chat_picks_an_agent_and_steers_its_job(site, page, visit):
    gate = threading.Event()
    first = site.model.script(Turn(text="First.", gate=gate))
    second = site.model.script("Second.", prompt=f"{unique()} {MARKUP}")
    visit("try")
    page.get_by_label("Agent").select_option("front")
    page.get_by_label("Message").fill(first)
    page.get_by_role("button", name="Send").click()
    until(lambda: site.model.requests(first))
    expect(page.get_by_label("Message")).to_have_value("")
    page.get_by_label("Message").fill(second)
    page.get_by_role("button", name="Steer").click()
    expect(page.locator(".said").last).to_contain_text("has yet to read")
    gate.set()
    expect(page.locator(".turns .prose")).to_have_text([first, "First.", second, "Second."])
    page.reload()
    expect(page.locator(".turns .prose")).to_have_text([first, "First.", second, "Second."])
    assert [job["agent"] for job in site.get("/v1/jobs")["data"]] == ["front"]

    page.get_by_role("link", name="Open the job").click()
    expect(page.locator(".conversation .chip")).to_have_text(["This job", "Steered"])


def test_the_chat_leads_to_cancelling_a_detached_call(site, page, visit):
    visit("try?agent=impatient")
    page.get_by_label("Message").fill(site.model.script(call("work", key=unique(), hold=True), "Begun."))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Open to cancel").click()
    page.get_by_role("button", name="Cancel call").click()
    page.get_by_role("button", name="Yes, cancel the call").click()
    expect(page.get_by_role("article")).to_contain_text("Cancelled")
    page.get_by_role("link", name="Back to the chat").click()
    expect(page.locator(".receipt")).to_contain_text("1 call cancelled")


def test_a_summary_stands_where_it_ends_and_is_its_tenants_alone(site, page, visit, next_tenant):
    site.model.script(MARKUP, prompt=summaries.INSTRUCTIONS)
    history = [{"role": role, "content": "x" * 500} for _ in range(8) for role in ("user", "assistant")]
    given = [*history, {"role": "user", "content": site.model.script("Yes.")}]
    job = site.wait(site.post("/v1/jobs", input=given, tools=[], compact=True, max_context_tokens=2000))
    path = f"/v1/conversations/{job['conversation_id']}/summaries"
    [summary] = site.get(path)["data"]
    assert site.get(path, after=summary["position"])["data"] == []
    visit(f"jobs/{job['id']}")
    message = page.locator(".conversation li").nth(summary["position"])
    message.get_by_text(f"of the {summary['position']} messages above").click()
    expect(message.locator(".summary .prose")).to_have_text(summary["text"])
    assert "<" in summary["text"] and next_tenant().api.get(path).status_code == 404


def test_a_replay_stands_beside_its_original_and_a_direct_call_has_no_step(site, page, visit, next_tenant):
    job = site.run(call("add", a=1, b=2), "Three.", instructions="Be long.")
    site.model.script(call("add", a=2, b=2), MARKUP, prompt=job["preview"])
    replay = site.post(f"/v1/jobs/{job['id']}/replay", instructions="Be brief.")
    site.wait(replay)
    visit(f"jobs/{job['id']}")
    page.get_by_role("region", name="Replays").get_by_role("link").click()
    expect(page.get_by_role("row", name="Instructions").locator("td")).to_have_text(["Be long.", "Be brief."])
    expect(page.get_by_role("row", name="Answer").locator("td")).to_have_text(["Three.", MARKUP])
    expect(page.get_by_role("row", name="Calls").locator("td").last).to_contain_text("Not in the original")

    direct = site.post("/v1/tool-calls?wait=30", name="add", arguments={"a": 20, "b": 22})
    visit(f"jobs/{direct['id']}")
    expect(page.locator(".facts").first).to_contain_text("a direct call")
    expect(page.locator(".row")).to_have_count(1)
    expect(page.locator(".row")).to_contain_text("Result42")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert next_tenant().get("/v1/jobs", replay_of=job["id"])["data"] == []


def test_cost_is_shown_for_a_job_and_by_user_and_a_provider_has_its_health(site, page, visit):
    job = site.run("Done.", model="priced", user=MARKUP)
    site.run("Done.")
    assert job["usage"]["cost"] == 1.1
    visit(f"jobs/{job['id']}")
    expect(page.locator(".facts")).to_contain_text("Cost$1.10")
    visit("spending")
    page.get_by_label("By").select_option("user")
    expect(page.locator("tbody td")).to_have_text(
        [MARKUP, "1", "110", "$1.10", "No user", "1", "110", "No price"]
    )
    expect(page.locator(".notice")).to_contain_text("leaves out 110 tokens")
    expect(page.locator(".daily rect").first).to_be_visible()
    page.get_by_label("Search").fill(MARKUP[:4])
    expect(page.locator("tbody tr")).to_have_count(1)
    until(lambda: site.get("/v1/models/priced")["health"] == "ok")
    visit("models")
    expect(page.get_by_role("row", name="priced Provider")).to_contain_text("Answering")


def test_a_customer_beyond_the_first_hundred_is_found_by_searching_the_spending(site, page, visit):
    site.run("Done.", model="priced", user="ada")
    [total] = site.get("/v1/usage", group_by="user")["data"]
    totals = [total | {"key": f"customer {rank}", "cost": 200 - rank} for rank in range(1, 102)]
    page.route(
        lambda url: "/v1/usage" in url and "group_by=user" in url,
        lambda route: route.fulfill(json={"data": totals, "next": None}),
    )
    visit("spending?by=user")
    expect(page.locator("tbody tr")).to_have_count(100)
    expect(page.get_by_text("The first 100 of 101.")).to_be_visible()
    expect(page.get_by_role("link", name="customer 101")).to_have_count(0)
    page.get_by_label("Search").fill("Customer 101")
    expect(page.locator("tbody td")).to_have_text(["customer 101", "1", "110", "$99.00"])
