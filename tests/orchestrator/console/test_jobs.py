"""The list of jobs, and one job's page."""

import json

from playwright.sync_api import expect

from tests.harness import unique
from tests.orchestrator.console import MARKUP
from tests.orchestrator.console.browser import return_to_tab
from toolq.testing import HttpError, Turn, call


def test_the_list_is_live_and_keeps_what_is_being_typed(site, page, visit):
    visit("jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.get_by_label("Conversation").press_sequentially("half typ")
    site.run("Done.")
    expect(page.get_by_role("cell", name="Completed")).to_be_visible()
    expect(page.get_by_label("Conversation")).to_have_value("half typ")
    expect(page.get_by_label("Conversation")).to_be_focused()


def test_jobs_are_paged_filtered_and_found_by_id(site, page, visit):
    added = site.run(call("add", a=1, b=2), "3", conversation_id="a/b?c#d&e")
    failed = site.run(HttpError(400))
    for _ in range(25):
        site.submit("Done.")
    rows = page.locator("tbody tr")
    visit("jobs")
    expect(rows).to_have_count(25)
    page.get_by_role("link", name="Older").click()
    expect(rows).to_contain_text([failed["preview"], added["preview"]])
    page.get_by_role("link", name="Newer").click()
    expect(rows).to_have_count(25)

    page.get_by_label("Status").select_option("Failed")
    expect(rows.get_by_role("link")).to_have_text([failed["preview"]])
    page.get_by_role("combobox", name="Tool").select_option("add")
    expect(page.get_by_text("No job matches")).to_be_visible()
    page.get_by_label("Status").select_option("Any status")
    expect(rows.get_by_role("link")).to_have_text([added["preview"]])
    visit("jobs")
    page.get_by_label("Conversation").fill(added["conversation_id"])
    page.keyboard.press("Enter")
    expect(rows.get_by_role("link")).to_have_text([added["preview"]])

    page.get_by_label("Find by id").fill("job_0")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("There is no job 'job_0'")
    page.get_by_label("Find by id").fill(f' "{added["tool_calls"][0]["id"]}",')
    expect(page.get_by_role("alert")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.locator(".call[open]")).to_contain_text('"a": 1')
    expect(page.get_by_role("region", name="Conversation")).to_contain_text(added["preview"])


def test_the_waterfall_tells_its_states_apart_and_stays_open_as_the_job_moves(site, page, visit):
    key = unique()
    job = site.run([call("work", key=unique(), then="raise,ok"), call("gated", key=key, hold=True)], "Done.")
    visit(f"jobs/{job['id']}")
    retried, gated = page.locator(".call").nth(0), page.locator(".call").nth(1)
    expect(retried.get_by_role("img", name="Completed")).to_be_visible()
    kinds = retried.locator(".span").evaluate_all("spans => spans.map((span) => span.dataset.kind)")
    assert [kind for kind in kinds if kind != "waiting"] == ["failed", "backoff", "running"]
    shapes = page.locator(".legend .span").evaluate_all(
        """spans => spans.map((span) => getComputedStyle(span))
            .map((style) => [style.height, style.borderRadius, style.backgroundImage.split("(")[0]].join())"""
    )
    assert len(shapes) == 6 and len(set(shapes)) >= 5

    retried.locator("summary").click()
    expect(retried).to_contain_text("the upstream is down")
    expect(retried).to_contain_text(site.job(job)["tool_calls"][0]["attempts"][1]["worker"])
    site.post(f"/v1/tool-calls/{job['tool_calls'][1]['id']}/approve", by="Ada")
    gated.locator("summary").click()
    expect(gated).to_contain_text("Running on")
    site.open_gate(key)
    expect(gated).to_contain_text(f"Result{key}:1")
    expect(gated).to_contain_text("Approved by Ada")
    expect(gated.locator("summary")).to_be_focused()
    expect(retried).to_contain_text("the upstream is down")
    page.get_by_text("Step 1").click()
    expect(page.locator(".step").first).to_contain_text("Input tokens")


def test_a_long_conversation_opens_at_the_jobs_own_turn_though_its_prompt_repeats(site, page, visit):
    answers = (f"Answer {number}." for number in range(100))
    asked = {"input": site.model.script(lambda _: next(answers)), "conversation_id": unique()}
    jobs = [site.wait(site.post("/v1/jobs", **asked)) for _ in range(14)]
    visit(f"jobs/{jobs[3]['id']}")
    messages = page.locator(".conversation li")
    expect(messages.nth(1)).to_contain_text("Answer 3.")
    page.get_by_role("button", name="Show 6 earlier messages").click()
    expect(messages.nth(1)).to_contain_text("Answer 0.")


def test_a_failed_job_is_retried_and_an_open_one_is_cancelled(site, page, visit):
    job = site.run(Turn(failures=[HttpError(400)], calls=call("gated", key=unique())))
    visit(f"jobs/{job['id']}")
    expect(page.get_by_role("alert")).to_contain_text("model_error")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_role("link", name="Review")).to_be_visible()
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator(".facts")).to_contain_text("Cancelled")
    assert site.job(job)["status"] == "cancelled"


def test_big_values_and_big_integers_are_shown_faithfully(site, page, visit):
    odd = {"2": 9007199254740993123, "1": [1.0, {}], "result": 'a "result": 1 \\', "name": "Åsa\u202e"}
    job = site.run([call("echo", value=odd), call("repeat", text="0123456789", times=500_000)], "Done.")
    visit(f"jobs/{job['id']}")
    small, big = page.locator(".call").nth(0), page.locator(".call").nth(1)
    small.locator("summary").click()
    expected = json.dumps(odd, indent=2, ensure_ascii=False).replace("\u202e", "\\u202e")
    assert small.locator("pre").last.text_content() == expected

    big.locator("summary").click()
    expect(big).to_contain_text("Only the first 4,000 characters are shown.")
    big.get_by_role("button", name="Show more").click()
    expect(big).to_contain_text("Only the first 100,000 characters are shown.")
    with page.expect_download() as download:
        big.get_by_role("button", name="Download all").click()
    assert download.value.path().read_text() == "0123456789" * 500_000


def test_markup_in_every_field_stays_text_and_fits_a_phone(site, page, visit):
    def shows_markup(times):
        closed = page.locator("details:not([open]) > summary")
        expect(page.locator("main")).to_contain_text(MARKUP)
        closed.evaluate_all("summaries => summaries.forEach((summary) => summary.click())")
        expect(page.get_by_text(MARKUP).nth(times - 1)).to_be_attached()
        expect(page.locator("main img, main script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    calls = [
        call("echo", value={MARKUP: MARKUP}),
        call("marked", **{MARKUP: MARKUP}),
        call("gated", key=MARKUP),
        call("gated", key=MARKUP, text=MARKUP),
        call("theirs", text=MARKUP),
        call(MARKUP),
    ]
    failure = HttpError(500, {"error": {"message": MARKUP}}, {"retry-after-ms": "1"})
    prompt = site.model.script(Turn(text=MARKUP, calls=calls, failures=[failure]), MARKUP, prompt=MARKUP)
    fields = dict.fromkeys(("conversation_id", "user", "model", "instructions"), MARKUP)
    tools = ["echo", "marked", "gated", {"name": "theirs"}]
    job = site.wait(site.post("/v1/jobs", input=prompt, metadata={MARKUP: MARKUP}, tools=tools, **fields))
    site.post(f"/v1/tool-calls/{job['tool_calls'][2]['id']}/reject", by=MARKUP, reason=MARKUP)

    page.set_viewport_size({"width": 360, "height": 740})
    for path, title, times in [
        ("jobs", "Jobs", 1),
        (f"jobs/{job['id']}", MARKUP, 25),
        ("inbox", "Inbox", 3),
        (f"calls/{job['tool_calls'][3]['id']}", "gated", 3),
        ("audit", "Audit log", 3),
        ("tools?name=marked", "Tools", 3),
    ]:
        visit(path)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        shows_markup(times)


def test_a_lost_connection_is_reported_and_the_page_recovers(site, page, visit):
    site.run("Done.")
    visit("jobs")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.context.set_offline(True)
    return_to_tab(page)
    expect(page.get_by_role("alert")).to_contain_text("toolq does not answer")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.context.set_offline(False)
    return_to_tab(page)
    expect(page.get_by_role("alert")).to_have_count(0)
    visit("jobs/job_0")
    expect(page.get_by_text("There is no such job")).to_be_visible()
