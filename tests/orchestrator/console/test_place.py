"""Nothing that a person scrolled to, opened or typed is lost."""

from playwright.sync_api import expect

from tests.harness import unique
from tests.orchestrator.console.browser import return_to_tab
from toolq.testing import call


def test_back_finds_the_inbox_as_it_was_left(site, page, visit):
    site.run([call("gated", key=unique()) for _ in range(27)], "Done.")
    visit("inbox")
    page.get_by_role("button", name="Show more").click()
    last = page.get_by_role("article").nth(26)
    last.get_by_role("button", name="Reject").click()
    page.keyboard.type("Let me check")
    scrolled = page.evaluate("scrollY")
    last.get_by_role("link", name="Open its job").click()
    linked = page.locator("article[aria-current]")
    expect(linked.get_by_label("Reason")).to_have_value("Let me check")
    expect(linked).to_be_in_viewport()

    page.go_back()
    expect(page.get_by_role("heading", name="Inbox")).to_be_attached()
    expect(last.get_by_label("Reason")).to_have_value("Let me check")
    assert page.evaluate("scrollY") == scrolled > 1000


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


def test_a_new_job_waits_while_the_pointer_is_on_the_list(site, page, visit):
    first = site.run("Done.")
    visit("jobs")
    links = page.locator("tbody a")
    links.hover()
    second = site.run("Done.")
    return_to_tab(page)
    expect(page.get_by_role("button", name="Show 1 new")).to_be_visible()
    expect(links).to_have_text([first["preview"]])
    page.mouse.move(0, 0)
    return_to_tab(page)
    expect(links).to_have_text([second["preview"], first["preview"]])
