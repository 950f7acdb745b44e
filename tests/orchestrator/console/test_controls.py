"""Caps, verification, pauses, the audit log, what runs later, and files."""

import csv
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.harness import until
from tests.orchestrator.console import PIXEL
from tests.orchestrator.console.browser import review
from toolq.testing import call


def test_a_caps_figures_and_what_verify_found_are_shown_and_audited(site, page, visit):
    site.run(call("wire", key="landed", amount=150), "Done.", user="=1+1")
    visit("inbox")
    card = review(page)
    expect(card).to_contain_text("capped at 100 in 1 day. It stands at 0, and this call adds 150.")
    card.get_by_role("button", name="Approve").click()
    expect(card).to_contain_text("verify found out: it happened")
    expect(card).to_contain_text('"receipt": "landed"')

    visit("audit")
    page.get_by_label("Kind").select_option("call.approved")
    expect(page.locator(".entry strong")).to_have_text(["call.approved"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Export as CSV").click()
    [row] = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["tool"], row["user"]) == ("wire", "'=1+1") and "150" in row["arguments"]


def test_a_paused_tool_has_a_banner_on_every_page_until_it_is_resumed(site, page, visit):
    visit("tools?name=export", scope="admin")
    page.get_by_role("button", name="Pause export").click()
    banner = page.get_by_label("Paused tools")
    expect(banner).to_contain_text("Paused: export")
    job = site.submit(call("export", rows=1), "Done.")
    visit(f"jobs/{job['id']}")
    expect(page.locator(".remarks").last).to_contain_text("for its tool to be resumed")
    banner.get_by_role("link").click()
    page.get_by_role("button", name="Resume export").click()
    page.get_by_role("button", name="Yes, let its calls run").click()
    expect(banner).to_have_count(0)
    assert site.wait(job)["status"] == "completed"


def test_schedules_and_what_is_due_are_listed_and_a_due_call_is_cancelled(site, page, visit):
    later = (datetime.now(UTC) + timedelta(days=3)).isoformat()
    site.api.put(
        "/v1/schedules/yearly", json={"cron": "0 8 1 6 *", "job": {"input": "Sum up."}}
    ).raise_for_status()
    site.submit("Done.", run_at=later)
    job = site.submit(call("chase", due=later), "Done.")
    until(lambda: site.get("/v1/tool-calls", scheduled=True)["data"])
    visit("scheduled")
    expect(page.get_by_role("article", name="yearly")).to_contain_text("0 8 1 6 * in UTC")
    expect(page.get_by_role("region", name="Due jobs").get_by_role("link")).to_contain_text("Due in 3 d")
    page.get_by_role("region", name="Due calls").get_by_role("link", name="Due in 3 d").click()
    page.get_by_role("button", name="Cancel call").click()
    page.get_by_role("button", name="Yes, cancel the call").click()
    expect(page.get_by_role("article")).to_contain_text("Cancelled")
    page.get_by_role("link", name="Open its job").click()
    expect(page.locator(".verdict")).to_have_text("Completed1 call cancelled")
    assert site.job(job)["status"] == "completed"


def test_stored_pictures_are_shown_and_any_other_file_is_only_a_download(site, page, visit):
    prompt = site.model.script(call("scan"), call("transfer", account=1, amount=99))
    urls = f"data:image/png;base64,{PIXEL}", f"{site.url}/elsewhere.png"
    content = [
        {"type": "text", "text": prompt},
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
    ]
    job = site.wait(site.post("/v1/jobs", input=[{"role": "user", "content": content}]))
    visit(f"jobs/{job['id']}")
    pictures = page.locator("main img")
    expect(pictures).to_have_count(2)
    expect(pictures.last).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download a.svg").click()
    assert download.value.path().read_text() == "<svg/>"
    expect(review(page).locator(".request img")).to_have_js_property("naturalWidth", 1)
