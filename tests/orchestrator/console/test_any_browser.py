"""A decision reaches only the call that it was meant for, and only from the person who is signed in.

These run in each browser that TEST_BROWSERS names, such as `chromium,firefox,webkit`.
"""

import os

import pytest

from tests.harness import unique, until
from tests.orchestrator.console.browser import SIZE, PlaywrightWindow, over_webdriver
from toolq.testing import call


@pytest.fixture(scope="module", params=os.environ.get("TEST_BROWSERS", "chromium").split(","))
def any_browser(request, tmp_path_factory):
    if request.param == "chromium":
        with request.getfixturevalue("chromium").new_page(viewport=SIZE) as page:
            yield PlaywrightWindow(page)
    else:
        with over_webdriver(request.param, tmp_path_factory.mktemp(request.param)) as window:
            yield window


@pytest.fixture
def window(any_browser, site):
    any_browser.open(f"{site.url}/#/inbox")
    any_browser.sign_in(site.key)
    yield any_browser
    any_browser.run("sessionStorage.clear()")
    any_browser.open("about:blank")


def three_refunds(site):
    job = site.run([call("refund", key=unique()) for _ in range(3)], "Done.")
    return job, sorted(each["id"] for each in job["tool_calls"])


def approved(site, ids):
    calls = [site.get(f"/v1/tool-calls/{each}") for each in ids]
    return [each["id"] for each in calls if (each["decision"] or {}).get("action") == "approve"]


def test_a_click_never_pays_another_refund_whatever_is_decided_elsewhere(site, window):
    _, ids = three_refunds(site)
    window.press("Review", ".calls li:nth-child(2)")
    window.press("Open its job")
    window.shows("Timeline")
    site.post(f"/v1/tool-calls/{ids[0]}/reject")
    window.back()
    window.press("Approve refund")
    assert until(lambda: approved(site, ids)) == [ids[1]]

    window.press("Next call")
    window.point_at("Approve refund")
    site.run(call("refund", key=unique()), "Done.")
    site.post(f"/v1/tool-calls/{ids[2]}/reject", by="Grace")
    window.shows("Rejected by Grace")
    window.click()
    assert window.run("location.hash") == f"#/calls/{ids[2]}"
    assert len(site.get("/v1/tool-calls", status="awaiting_approval")["data"]) == 1


def test_back_after_signing_out_finds_the_sign_in_page(site, window):
    three_refunds(site)
    window.shows("Review")
    window.press("API reference")
    window.shows("openapi.json")
    window.press("Console")
    window.shows("Requires action")
    window.press("Sign out")
    window.shows("Sign in to toolq")
    window.back()
    window.shows("openapi.json")
    window.back()
    window.shows("Sign in to toolq")
    assert window.run("[location.hash, sessionStorage.length]") == ["#/inbox", 0]
    assert "Review" not in window.text()


def test_nothing_of_one_person_reaches_the_next(site, window, next_tenant):
    three_refunds(site)
    window.press("Your name")
    window.type("Ada")
    window.press("Review")
    window.press("Reject")
    window.type("Private")
    window.press("Sign out")
    window.shows("Sign in to toolq")
    assert "Ada" not in window.run("JSON.stringify([localStorage, sessionStorage])")

    next_tenant()
    _, ids = three_refunds(site)
    window.sign_in(site.key)
    window.press("Review")
    window.press("Approve refund")
    window.shows("Approved")
    assert "Ada" not in (site.get(f"/v1/tool-calls/{ids[0]}")["decision"]["by"] or "")
    assert "Private" not in window.run("JSON.stringify(sessionStorage)")
