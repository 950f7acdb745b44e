"""Headers, keys and scopes."""

import httpx2
from playwright.sync_api import expect

from tests.harness import unique
from tests.orchestrator.console.browser import review, sign_in
from toolq.testing import call


def test_the_files_need_no_key_and_come_under_a_strict_policy(site):
    with httpx2.Client(base_url=site.url, trust_env=False) as anyone:
        for path in ("/", "/docs", "/console/main.js", "/console/base.css", "/console/logo.svg"):
            headers = anyone.get(path).raise_for_status().headers
            policy = headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
            assert "require-trusted-types-for 'script'" in policy and "unsafe" not in policy
            assert headers["x-content-type-options"] == "nosniff"
            assert headers["referrer-policy"] == "no-referrer"
            assert headers["cache-control"] == "no-cache"
            assert anyone.get(path, headers={"if-none-match": headers["etag"]}).status_code == 304
            assert anyone.get(path, headers={"if-none-match": '"older"'}).status_code == 200
        for name in ("__init__.py", "..%2Fpages.py", "%00.js", "missing.js"):
            assert anyone.get(f"/console/{name}").status_code == 404


def test_with_no_keys_it_opens_at_once_but_not_for_another_site(sqlite_stack, page):
    assert sqlite_stack.api.get("/", headers={"host": "shop.example"}).status_code == 403
    page.goto(sqlite_stack.url)
    expect(page.get_by_role("heading", name="Jobs", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="Sign out")).to_have_count(0)


def test_a_key_is_asked_for_and_kept_for_the_tab_until_signing_out(site, page):
    page.goto(f"{site.url}/#/inbox")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    sign_in(page, f"“{site.key}”")
    expect(page.get_by_role("alert")).to_contain_text("a character which no key has")
    sign_in(page, f" Bearer {site.key} ")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert site.key not in page.evaluate("JSON.stringify(localStorage) + document.cookie")

    with page.expect_popup() as opened:
        page.evaluate("void open(location.href)")  # it gets a copy of the storage, as a duplicate does
    with opened.value as duplicate:
        duplicate.get_by_role("button", name="Sign out").click()
        expect(duplicate.get_by_label("API key")).to_be_focused()
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_what_a_key_may_not_do_is_explained_and_not_offered(site, page, visit):
    job = site.run(call("gated", key=unique()), "Done.")
    visit(f"jobs/{job['id']}", scope="read")
    expect(page.get_by_text("To cancel this job, sign in with a key")).to_be_visible()
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    expect(review(page)).to_contain_text("To decide this, sign in with a key that has the scope approve")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    visit("try")
    expect(page.get_by_text("To send messages, sign in with a key")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    sign_in(page, f"{site.key}-approve")
    visit(f"jobs/{job['id']}")
    expect(page.get_by_role("button", name="Cancel job")).to_have_count(0)
    review(page).get_by_role("button", name="Approve").click()
    expect(page.get_by_role("article")).to_contain_text("Approved")
    page.go_back()
    expect(page.get_by_role("region", name="Conversation")).to_contain_text("Done.")
