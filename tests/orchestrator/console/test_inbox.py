"""Approving, editing, rejecting and settling calls."""

from playwright.sync_api import expect

from tests.harness import told, unique
from toolq.testing import RESULTS, call

BIG_ID = "9007199254740993123"


def only_call(site, job):
    return site.job(job)["tool_calls"][0]


def test_calls_are_approved_and_rejected_in_a_name(site, page, visit):
    first, second = (site.run(call("gated", key=unique()), RESULTS) for _ in range(2))
    visit("inbox")
    cards = page.get_by_role("article")
    expect(cards).to_contain_text([first["preview"], second["preview"]])
    expect(page.get_by_role("link", name="Inbox")).to_contain_text("2")
    page.get_by_label("Your name").fill("Ada")
    cards.first.get_by_role("button", name="Approve").click()
    expect(cards.first).to_contain_text("Approved by Ada")
    cards.last.get_by_role("button", name="Reject").click()
    page.keyboard.type("Too late.")
    page.get_by_role("button", name="Reject the call").click()
    expect(cards).to_contain_text(["Approved by Ada", "Rejected by Ada"])
    assert site.wait(first)["tool_calls"][0]["status"] == "completed"
    assert "Too late." in told(site.wait(second))[0]


def test_an_edit_keeps_a_big_id_and_survives_mistakes_and_live_updates(site, page, visit):
    job = site.run(call("transfer", account=int(BIG_ID), amount=500), RESULTS)
    visit("inbox")
    page.get_by_role("button", name="Edit").click()
    editor, approve = page.get_by_label("Arguments"), page.get_by_role("button", name="Approve with these")
    edited = editor.input_value().replace("500", "50")
    for mistake, complaint in [
        (edited[:-1], "not valid JSON"),
        ("null", "must be a JSON object"),
        (edited.replace("50", '"lots"'), "amount"),
    ]:
        editor.fill(mistake)
        approve.click()
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        expect(editor).to_have_value(mistake)

    editor.fill(edited)
    site.run(call("gated", key=unique()), RESULTS)
    expect(page.get_by_role("article")).to_have_count(2)
    expect(editor).to_be_focused()
    approve.click()
    expect(page.get_by_role("article").first).to_contain_text("Approved")
    assert site.wait(job)["tool_calls"][0]["result"] == {"account": int(BIG_ID), "amount": 50}


def test_a_call_decided_elsewhere_says_so_and_keeps_what_was_typed(site, page, visit):
    job = site.run(call("gated", key=unique()), RESULTS)
    visit("inbox")
    page.get_by_role("button", name="Reject").click()
    page.keyboard.type("Let me expl")
    site.post(f"/v1/tool-calls/{only_call(site, job)['id']}/approve", by="Grace")
    expect(page.get_by_role("article")).to_contain_text("Approved by Grace")
    expect(page.get_by_label("Reason")).to_have_value("Let me expl")
    expect(page.get_by_label("Reason")).to_be_focused()
    expect(page.get_by_role("button", name="Reject the call")).to_have_count(0)


def test_unknown_outcomes_are_settled_and_awaited_results_are_only_shown(site, page, visit):
    happened, lost = (site.run(call("charge", key=unique(), then="raise"), RESULTS) for _ in range(2))
    site.run(call("locate", city="Oslo"), RESULTS, tools=[{"name": "locate"}])
    visit("inbox")
    results = page.get_by_role("region", name="Awaiting a client's result")
    expect(results).to_contain_text('locate {"city": "Oslo"}')
    expect(results.get_by_role("button")).to_have_count(0)

    cards = page.get_by_role("region", name="Unknown outcomes").get_by_role("article")
    cards.first.get_by_role("button", name="It happened").click()
    page.get_by_label("Its result").fill(f'{{"receipt": {BIG_ID}}}')
    page.get_by_role("button", name="Record the result").click()
    expect(cards.first).to_contain_text("Settled")
    cards.last.get_by_role("button", name="It did not happen").click()
    page.get_by_role("button", name="Record the failure").click()
    expect(cards.last).to_contain_text("Settled")
    assert only_call(site, happened)["result"] == {"receipt": int(BIG_ID)}
    assert "did not happen" in only_call(site, lost)["error"]["message"]
