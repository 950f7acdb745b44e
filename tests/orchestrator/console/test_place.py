"""Nothing that a person scrolled to, opened or typed is lost."""

from playwright.sync_api import expect

from tests.harness import unique
from tests.orchestrator.console.browser import review
from toolq.testing import call


def test_back_finds_a_long_inbox_and_a_draft_as_they_were_left(site, page, visit):
    site.run([call("gated", key=unique()) for _ in range(27)], "Done.")
    visit("inbox")
    expect(page.get_by_role("link", name="Inbox")).to_have_text("Inbox27")
    page.get_by_role("link", name="Review").last.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    review(page, 26).get_by_role("button", name="Reject").click()
    page.keyboard.type("Let me check")
    page.get_by_role("link", name="Open its job").click()
    expect(page.locator(".call[aria-current]")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_label("Reason")).to_have_value("Let me check")
    page.go_back()
    expect(page.get_by_role("link", name="Review").last).to_be_in_viewport()
    assert page.evaluate("scrollY") == scrolled > 500


def test_a_link_to_a_call_scrolls_to_it_and_the_breadcrumb_keeps_the_filters(site, page, visit):
    job = site.run([call("unheard_of", number=number) for number in range(25)], "Done.")
    visit("jobs?status=completed")
    page.get_by_label("Find by id").fill(job["tool_calls"][-1]["id"])
    page.keyboard.press("Enter")
    expect(page.locator(".call[aria-current][open]")).to_contain_text('"number": 24')
    expect(page.locator(".call[aria-current]")).to_be_in_viewport()
    page.get_by_text("Step 2").click()
    expect(page.locator(".step .folded")).to_be_visible()
    page.reload()
    expect(page.locator(".step .folded")).to_be_in_viewport()
    page.locator(".crumbs").get_by_role("link").click()
    expect(page.get_by_label("Status")).to_have_value("completed")


def test_jobs_are_filtered_by_time_and_unsubmitted_text_does_not_undo_back(site, page, visit):
    site.run("Done.")
    visit("jobs?status=nonsense&after=1")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_label("From").fill("2999-01-01T00:00")
    expect(page.get_by_text("No job matches")).to_be_visible()
    page.get_by_label("User").press_sequentially("half")
    page.go_back()
    expect(page.get_by_label("User")).to_have_value("")
    page.get_by_label("User").blur()
    expect(page.locator("tbody tr")).to_have_count(1)
    assert page.url.endswith("after=1")
