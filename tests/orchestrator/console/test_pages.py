"""The tools, the chat, the API reference, and the frame around them."""

import threading

from playwright.sync_api import expect

from tests.harness import unique
from tests.orchestrator.console import MARKUP
from tests.orchestrator.console.browser import return_to_tab, review
from toolq.testing import Turn, call


def send(page, prompt):
    page.get_by_label("Message").fill(prompt)
    page.keyboard.press("Enter")


def test_a_tool_shows_its_workers_policy_schema_and_plots(site, page, visit):
    site.run(call("persist", key=unique(), then="raise,raise,ok"), "Done.")
    visit("tools")
    tool = page.get_by_role("article", name="persist")
    expect(tool).to_contain_text("1 live worker")
    expect(tool.locator("figcaption")).to_contain_text(["Attempts3", "Errors2", "Latency"])
    expect(tool.locator(".errors rect").first).to_be_visible()
    tool.get_by_text("Schema and policy").click()
    expect(tool).to_contain_text("retries20")
    expect(tool).to_contain_text("Names the call in the ledger.")
    flower = page.get_by_role("link", name="Open Flower")
    expect(flower).to_have_attribute("href", site.env["TOOLQ_FLOWER_URL"])


def test_the_chat_streams_asks_for_approval_and_outlives_a_reload(site, page, visit):
    answer = f"Shipped. {MARKUP}"
    visit("try")
    send(page, site.model.script(Turn(text="Let me ask.", calls=call("gated", key=unique())), answer))
    review(page).get_by_role("button", name="Approve").click()
    expect(page.get_by_role("article")).to_contain_text("Approved")
    page.get_by_role("link", name="Back to the chat").click()
    expect(page.locator(".receipt")).to_contain_text("Completed")
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.get_by_label("Message")).to_have_value("")

    send(page, site.model.script(Turn(text="Slowly " * 400 + "ends.", pace=0.1)))
    expect(page.locator(".reply").last).to_contain_text("Slowly")
    page.get_by_label("Message").fill("A draft")
    page.reload()
    expect(page.locator(".reply > .prose")).to_contain_text(["Let me ask.", answer, "Slowly"])
    expect(page.locator(".reply").last).not_to_contain_text("ends.")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".receipt").last).to_contain_text("Cancelled")
    expect(page.get_by_label("Message")).to_have_value("A draft")
    expect(page.get_by_text("Stopped here")).to_be_visible()
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.reload()
    expect(page.locator(".receipt").last).to_contain_text("Cancelled")
    expect(page.locator(".reply").last).to_contain_text("Slowly")
    assert len({job["conversation_id"] for job in site.get("/v1/jobs")["data"]}) == 1


def test_a_double_click_or_a_lost_reply_makes_one_job(site, page, visit):
    def lose_reply(route):
        route.fetch()
        route.abort()

    visit("try")
    page.route("**/v1/jobs", lose_reply, times=1)
    page.route("**/inputs?*", lambda route: route.abort())
    send(page, site.model.script("Once."))
    expect(page.locator(".composer")).to_contain_text("does not answer")
    page.unroute_all()
    page.reload()
    expect(page.locator(".reply")).to_have_text(["Once."])
    expect(page.get_by_label("Message")).to_have_value("")

    gate = threading.Event()
    page.get_by_label("Message").fill(site.model.script(Turn(text="Twice.", gate=gate)))
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    gate.set()
    expect(page.locator(".reply")).to_have_text(["Once.", "Twice."])
    assert [site.wait(job)["status"] for job in site.get("/v1/jobs")["data"]] == ["completed"] * 2


def test_the_chat_follows_its_end_and_hears_of_a_settlement(site, page, visit):
    visit("try")
    send(page, site.model.script(call("charge", key=unique(), then="raise"), "Unsure.\n" * 40))
    expect(page.get_by_role("button", name="New chat")).to_be_visible()
    expect(page.get_by_role("link", name="Review")).to_be_in_viewport()
    expect(page.locator(".receipt")).to_be_in_viewport()
    box = page.locator(".receipt").bounding_box()
    assert box["y"] + box["height"] <= page.locator(".composer").bounding_box()["y"]

    [unknown] = site.get("/v1/tool-calls")["data"]
    site.post(f"/v1/tool-calls/{unknown['id']}/resolve", result="paid")
    return_to_tab(page)
    expect(page.get_by_role("link", name="Review")).to_have_count(0)


def test_the_chat_drops_the_text_of_a_stream_that_was_cut(site, page, visit):
    gate = threading.Event()
    visit("try")
    send(page, site.model.script(Turn(text="Whole.", failures=[Turn(text="Half", cut=True, gate=gate)])))
    expect(page.locator(".receipt")).to_contain_text("In progress")
    gate.set()
    expect(page.get_by_role("button", name="New chat")).to_be_visible()
    expect(page.locator(".reply")).to_have_text(["Whole."])


def test_the_reference_describes_every_route_with_no_key(site, page):
    spec = site.get("/openapi.json")
    page.goto(f"{site.url}/docs")
    expect(page.locator(".method")).to_have_count(sum(map(len, spec["paths"].values())))
    submit = page.locator("details").filter(has_text="POST/v1/jobsSubmit")
    submit.locator("summary").click()
    expect(submit).to_contain_text("Needs the scope submit")
    expect(submit).to_contain_text("max_steps")
    expect(submit).to_contain_text(f"curl -X POST '{site.url}/v1/jobs?wait=")
    submit.get_by_role("link", name="Job", exact=True).first.click()
    expect(page.locator("#schema-Job")).to_contain_text("The model's final answer")
    page.locator("details:not([open])").evaluate_all("all => all.forEach((each) => (each.open = true))")
    expect(page.locator(".folded")).to_have_count(page.locator("details").count())


def test_the_keyboard_reaches_the_pages_and_the_theme_is_remembered(site, page, visit):
    job = site.run("Done.")
    visit("tools")
    page.keyboard.type("gj")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.keyboard.press("/")
    expect(page.get_by_label("Find by id")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text(job["preview"])

    page.get_by_role("button", name="Switch theme").press("Enter")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
