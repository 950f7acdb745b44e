"""From the list of jobs to the reason why one is stuck, in the console alone."""

import pytest
from playwright.sync_api import expect

from tests.harness import unique
from toolq.testing import HttpError, call


@pytest.fixture
def cause_of(site, page, visit):
    opened = []

    def find(job, sentence):
        opened.append(job)
        visit("jobs")
        row = page.get_by_role("row").filter(has_text=sentence)
        assert sentence in row.locator(".why").get_attribute("title").replace("`", "")
        row.get_by_role("link").click()
        expect(page.locator(".cause")).to_contain_text(sentence)

    yield find
    for job in opened:
        site.post(f"/v1/jobs/{job['id']}/cancel")


def test_a_job_whose_tool_has_no_worker(site, page, cause_of, tmp_path):
    file = tmp_path / "lonely.py"
    file.write_text('from toolq import tool\n\n@tool\ndef lonely() -> None:\n    """Has one worker."""\n')
    worker = site.start_worker(file, concurrency=1)
    site.await_workers(1, "lonely")
    worker.terminate()
    site.await_workers(0, "lonely")

    cause_of(site.submit(call("lonely"), "Done.", tools=["lonely"]), "No live worker serves lonely.")
    page.get_by_role("link", name="See the tool").click()
    expect(page.get_by_role("article")).to_contain_text(["No live worker1 queued"])


def test_a_job_that_a_rate_limit_holds_back(site, page, cause_of):
    job = site.submit([call("hourly", key=unique()), call("hourly", key=unique())], "Done.")
    cause_of(job, "hourly is held back by its rate limit of 1/h.")
    page.get_by_role("link", name="See the tool").click()
    expect(page.get_by_role("article", name="hourly")).to_contain_text("Rate limit 1/h")


def test_a_job_that_awaits_approval(site, page, cause_of):
    cause_of(site.submit(call("gated", key=unique()), "Done."), "A person has to approve or reject gated.")
    expect(page.locator(".call [data-kind=person]")).to_be_visible()
    expect(page.get_by_role("link", name="Review")).to_be_visible()


def test_a_job_whose_provider_is_failing(site, page, cause_of):
    overloaded = HttpError(503, {"error": {"message": "Overloaded."}}, {"retry-after": "50"})
    cause_of(site.submit(overloaded), "The model's provider has failed once")
    expect(page.locator(".advice")).to_contain_text("Next try in")
    expect(page.locator(".step [data-kind=backoff]")).to_be_visible()
    page.get_by_text("Step 1").click()
    expect(page.locator(".step .failure")).to_contain_text("Overloaded.")
