"""What a page says of a job or a call is what happened."""

import json
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.harness import unique, until
from tests.orchestrator.console.browser import return_to_tab, review
from toolq.testing import HttpError, Turn, call


def decide(site, job, action, index=0, **body):
    return site.post(f"/v1/tool-calls/{job['tool_calls'][index]['id']}/{action}", **body)


def drawn(page):
    """The timeline, but for the words beside its rows."""
    bars = page.locator(".track .span").evaluate_all("spans => spans.map((span) => span.title)")
    return page.locator(".axis").inner_text(), bars


def expect_bars(row, *labels):
    """The labels of a row's last bars."""
    last = ", ".join(f"{label}: [^,]+" for label in labels)
    expect(row.locator(".track")).to_have_attribute("aria-label", re.compile(f"{last}$"))


def test_a_wait_keeps_its_reason_however_it_ends(site, page, visit):
    asks = call("transfer", account=1, amount=99)
    expired = site.submit([asks, call("work", key=unique(), then="defer")], "Done.", action_timeout=0.3)
    failing = [call("patient", key=unique(), then="raise"), call("hesitant", slowly=False)]
    cancelled = site.submit([asks, *failing, call("hesitant", slowly=True)], "Done.")
    waits = ["approval", "backoff", "backoff", "check"]
    until(
        lambda: (
            [each["waiting"] and each["waiting"]["reason"] for each in site.job(cancelled)["tool_calls"]]
            == waits
        )
    )
    site.post(f"/v1/jobs/{cancelled['id']}/cancel")
    until(lambda: site.job(expired)["status"] == "completed")
    for job, labels in [
        (cancelled, ["Awaiting a person", "Backing off", "Backing off", "Waiting for its check"]),
        (expired, ["Awaiting a person", "Awaiting a deferred outcome"]),
    ]:
        visit(f"jobs/{job['id']}")
        expect(page.locator(".call")).to_have_count(len(labels))
        for row, label in zip(page.locator(".call").all(), labels, strict=True):
            expect_bars(row, label)


def test_a_job_stores_its_waits_for_its_time_and_its_turn(site, page, visit):
    same = {"conversation_id": unique()}
    first = site.run(call("gated", key=unique()), "Done.", **same)
    dropped = site.submit("Done.", **same)
    due = site.submit("Done.", run_at=(datetime.now(UTC) + timedelta(seconds=1)).isoformat(), **same)
    dropped = site.post(f"/v1/jobs/{dropped['id']}/cancel")
    until(lambda: site.job(due)["blocked_by"])
    decide(site, first, "approve")
    due, first = site.wait(due), site.job(first)
    assert first["waits"] == []
    assert dropped["waits"] == [
        {"reason": "conversation", "started_at": dropped["created_at"], "finished_at": dropped["finished_at"]}
    ]
    assert due["waits"][-1]["reason"] == "conversation"
    assert due["waits"][-1]["finished_at"] == first["finished_at"]
    visit(f"jobs/{due['id']}")
    expect_bars(
        page.locator(".step"), "Waiting for its time", "Waiting for an earlier job", "(Waiting: .*)?Model"
    )
    visit(f"jobs/{dropped['id']}")
    expect_bars(page.locator(".step"), "Waiting for an earlier job")


def test_a_cancelled_sub_agents_payment_is_shown_on_its_parent_and_on_its_call(site, page, visit):
    key = unique()
    task = site.model.script(call("charge", key=key, hold=True))
    job = site.submit(call("teller", input=task), "Sorry.", agent="front")
    site.started(key)
    [asked] = site.job(job)["tool_calls"]
    visit(f"jobs/{asked['child_job_id']}")
    page.get_by_role("button", name="Cancel job").click()
    expect(page.get_by_text("Cancelling will not stop charge")).to_be_visible()
    page.get_by_role("button", name="Yes, cancel it").click()
    for path in (f"jobs/{asked['child_job_id']}", f"calls/{asked['id']}", f"jobs/{job['id']}"):
        visit(path)
        expect(page.get_by_text("charge is still running")).to_be_visible()
    site.open_gate(key)
    expect(page.get_by_text("charge took effect although")).to_be_visible()


def test_a_retried_job_whose_call_was_stopped_is_not_plain_green(site, page, visit):
    job = site.run(call("work", key=unique(), hold=True), "Done.", timeout=1)
    site.post(f"/v1/jobs/{job['id']}/retry", timeout=60)
    visit(f"jobs/{job['id']}")
    expect(page.locator(".verdict")).to_have_text("Completed1 call cancelled")
    expect(page.locator(".verdict .status")).to_have_attribute("data-status", "flawed")


def test_jobs_whose_calls_went_wrong_say_so_and_can_be_found(site, page, visit):
    site.run(call("add", a=1, b=2), "Done.")
    failed = site.run(call("work", key=unique(), then="refuse"), "Done.", user="ada")
    unknown = site.run(call("charge", key=unique(), then="raise"), "Done.")
    rejected = site.run(call("gated", key=unique()), "Done.")
    decide(site, rejected, "reject")
    site.wait(rejected)
    visit("jobs")
    remarks = ["1 call rejected", "1 unknown outcome", "1 call failed", ""]
    expect(page.locator(".verdict")).to_have_text([f"Completed{remark}" for remark in remarks])
    expect(page.locator(".status[data-status=completed]")).to_have_count(2)

    links = page.locator("tbody a")
    page.get_by_label("Calls").select_option("A call failed")
    expect(links).to_have_text([unknown["preview"], failed["preview"]])
    page.get_by_label("Calls").select_option("Outcome unknown")
    expect(links).to_have_text([unknown["preview"]])
    visit(f"jobs/{rejected['id']}")
    expect(page.locator(".call").get_by_role("img", name="Rejected")).to_be_visible()
    visit(f"jobs/{failed['id']}")
    page.get_by_role("link", name="ada", exact=True).click()
    expect(page.get_by_label("User")).to_have_value("ada")
    expect(links).to_have_text([failed["preview"]])


def test_a_cancel_warns_of_what_runs_on_and_is_no_failure_of_what_it_stops(site, page, visit):
    stopped, running = unique(), unique()
    task = site.model.script(call("charge", key=running, hold=True))
    job = site.submit(
        [call("work", key=stopped, hold=True), call("teller", input=task)], tools=["work", "teller"]
    )
    site.started(stopped), site.started(running)
    visit(f"jobs/{job['id']}")
    page.get_by_role("button", name="Cancel job").click()
    expect(page.get_by_text("Cancelling will not stop charge")).to_be_visible()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.get_by_text("charge is still running")).to_be_visible()
    bars = page.locator(".call").first.locator(".span:not([data-kind=waiting])")
    assert bars.evaluate_all("spans => spans.map((span) => span.dataset.kind)") == ["stopped"]
    site.open_gate(running)
    expect(page.get_by_text("charge took effect although")).to_be_visible()

    until(lambda: site.job(job)["tool_calls"][0]["attempts"][0]["finished_at"])
    visit("tools")
    figures = page.get_by_role("article", name="work", exact=True).locator("figcaption")
    expect(figures).to_contain_text(["Attempts1", "Errors0"])


def test_the_time_before_a_retry_is_named_and_a_settlement_stretches_nothing(site, page, visit):
    job = site.run(Turn(failures=[HttpError(400)], calls=call("charge", key=unique(), then="raise")), "Done.")
    visit(f"jobs/{job['id']}")
    page.route("**/retry", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Retry").click()
    page.get_by_role("button", name="Dismiss").click()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator(".verdict")).to_contain_text("Completed")
    expect(page.locator(".step").first.locator(".remarks")).to_contain_text("until it was retried")
    expect(page.locator(".facts")).to_contain_text("of it failed")
    page.locator(".call summary").click()
    expect(page.locator(".call")).to_contain_text(re.compile(r"Waiting for a worker: [\d.]+ m?s"))

    before = drawn(page)
    decide(site, site.job(job), "resolve", error={"message": "No."}, by="Grace")
    expect(page.locator(".call")).to_contain_text(re.compile("Settled by Grace .*: it did not happen"))
    assert drawn(page) == before


def test_a_duplicate_shows_what_was_really_paid(site, page, visit):
    asked = {"key": unique(), "text": "100"}
    first, second = site.run(call("refund", **asked), "Done."), site.submit(call("refund", **asked), "Done.")
    until(lambda: site.job(second)["tool_calls"])
    decide(site, first, "approve", arguments=asked | {"text": "5"})
    [duplicate] = site.wait(second)["tool_calls"]
    visit(f"jobs/{duplicate['id']}")
    expect(page.locator(".call .abreast .part")).to_contain_text(
        [re.compile('really ran.*"5"', re.S), re.compile('asked for.*"100"', re.S)]
    )


def test_a_conversation_marks_the_jobs_turn_and_only_its_last_job_offers_a_retry(site, page, visit):
    same = {"conversation_id": unique()}
    failed = site.run(HttpError(400), **same)
    waiting = site.run(call("gated", key=unique()), "Done.", **same)
    queued = site.submit("Done.", **same)
    own = page.locator(".conversation .own")
    visit(f"jobs/{failed['id']}")
    expect(own).to_have_text([f"UserThis job{failed['preview']}"])
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    page.get_by_role("link", name="a later job").click()
    expect(own).to_contain_text([waiting["preview"], "gated"])
    expect(own).to_have_count(2)
    visit(f"jobs/{queued['id']}")
    expect(own).to_contain_text([queued["preview"]])
    expect_bars(page.locator(".step"), "Waiting for an earlier job")
    decide(site, waiting, "approve")


def test_the_conversation_downloads_the_whole_of_a_result_that_the_model_got_cut(site, page, visit):
    same = {"conversation_id": unique()}
    rows = [{"row": number} for number in range(20_000)]
    site.run([call("add", a=1, b=2), call("export", rows=len(rows))], call("add", a=2, b=2), "Done.", **same)
    job = site.run(call("repeat", text="ab", times=500), "Done.", **same)
    visit(f"jobs/{job['id']}")

    def download(name):
        answer = page.locator(".conversation details").filter(has_text=f"{name} →")
        answer.locator("summary").click()
        with page.expect_download() as started:
            answer.get_by_role("button", name="Download all").click()
        return started.value.path().read_text()

    assert json.loads(download("export")) == rows
    assert download("repeat") == "ab" * 500


def test_who_loses_a_race_is_told_which_way_it_went(site, page, visit):
    job = site.run(call("charge", key=unique(), then="raise"), "Done.")
    visit("inbox")
    review(page).get_by_role("button", name="It did not happen").click()

    def be_first(route):
        decide(site, job, "resolve", result="paid", by="Grace")
        route.continue_()

    page.route("**/resolve", be_first)
    page.get_by_role("button", name="Record the failure").click()
    expect(page.get_by_role("article")).to_contain_text(re.compile("Settled by Grace .*: it happened"))
    expect(page.get_by_role("alert")).to_contain_text("was not recorded")


def test_a_call_that_is_deleted_elsewhere_loses_its_buttons(site, page, visit):
    job = site.run(call("gated", key=unique()), "Done.")
    visit("inbox")
    expect(review(page).get_by_role("button", name="Approve")).to_be_visible()
    site.post(f"/v1/jobs/{job['id']}/cancel")
    site.api.delete(f"/v1/conversations/{job['conversation_id']}").raise_for_status()
    return_to_tab(page)
    expect(page.get_by_text("There is no such call")).to_be_visible()
    expect(page.locator("main").get_by_role("button")).to_have_count(0)


def test_a_tool_counts_errors_that_had_no_attempt_and_its_filter_finds_only_its_own(site, page, visit):
    site.run([call("add", a=1, b=2), call("unchecked"), call("export", rows="many")], "Done.")
    deferred = site.run(call("work", key=unique(), then="defer"), "Done.")
    decide(site, deferred, "result", error="It bounced.")
    visit("tools")
    for name, attempts, errors in [("add", 1, 0), ("unchecked", 0, 1), ("export", 0, 1), ("work", 1, 1)]:
        figures = page.get_by_role("article", name=name, exact=True).locator("figcaption")
        expect(figures).to_contain_text([f"Attempts{attempts}", f"Errors{errors}"])
    found = [site.get("/v1/jobs", tool=name, with_call="failed")["data"] for name in ("add", "export")]
    assert list(map(len, found)) == [0, 1]


def test_a_fallbacks_answer_is_its_own_and_a_missing_model_is_failing(site, page, visit):
    job = site.run(Turn(text="Done.", failures=[HttpError(404)]), model="missing")
    visit(f"jobs/{job['id']}")
    expect(page.locator(".facts")).to_contain_text("priced, in place of missing")
    visit("models")
    expect(page.locator("tbody tr").last).to_contain_text(re.compile("missing.*Failing"))


def test_a_replay_of_an_open_and_a_cancelled_call_differs_in_nothing(site):
    job = site.run([call("gated", key=unique()) for _ in range(2)], "Asked.", detach_after=60)
    until(lambda: site.job(job)["status"] == "completed")
    decide(site, site.job(job), "cancel")
    replay = site.wait(site.post(f"/v1/jobs/{job['id']}/replay"))
    assert [each["status"] for each in replay["tool_calls"]] == ["cancelled", "completed"]
    first, again = (
        [m["content"] for m in site.messages(each) if m["role"] == "tool"] for each in (job, replay)
    )
    assert again == first


def test_no_retry_is_offered_for_a_sub_agents_job_or_a_direct_call(site, page, visit):
    job = site.run(call("teller", input=site.model.script(HttpError(400))), "Sorry.", agent="front")
    direct = site.post("/v1/tool-calls?wait=30", name="work", arguments={"key": unique(), "then": "refuse"})
    for job_id in (job["tool_calls"][0]["child_job_id"], direct["job_id"]):
        visit(f"jobs/{job_id}")
        expect(page.locator(".crumbs")).to_contain_text(job_id)
        expect(page.get_by_role("button", name="Retry")).to_have_count(0)


def test_a_jobs_page_fetches_a_result_once_and_keeps_showing_it(site, page, visit):
    job = site.run(call("export", rows=3), call("gated", key=unique()), call("add", a=20, b=22), "Done.")
    visit(f"jobs/{job['id']}")
    page.locator(".call summary").first.click()
    with page.expect_request(f"**/v1/jobs/{job['id']}*") as refresh:
        return_to_tab(page)
    assert refresh.value.url.endswith("results=false")
    decide(site, job, "reject", index=1)
    site.wait(job)
    return_to_tab(page)
    page.locator(".call summary").nth(2).click()
    expect(page.locator(".call")).to_contain_text(['"row": 2', "gated", "Result42"])
