"""Approving, editing, rejecting and settling calls."""

import json

from playwright.sync_api import expect

from tests.harness import told, unique
from tests.orchestrator.console.browser import return_to_tab, review
from toolq.testing import RESULTS, call

BIG_ID = "9007199254740993123"


def only_call(site, job):
    return site.job(job)["tool_calls"][0]


def test_the_list_decides_nothing_and_each_call_is_decided_on_its_own_page(site, page, visit):
    first, second = (site.run(call("gated", key=unique()), RESULTS, user=user) for user in ("ann", "bob"))
    visit("inbox")
    expect(page.locator(".calls li")).to_contain_text(["ann", "bob"])
    expect(page.locator("main").get_by_role("button")).to_have_count(0)
    page.get_by_label("Your name").fill("Ada")
    card = review(page)
    card.get_by_role("button", name="Approve gated for ann").click()
    expect(card).to_contain_text("Approved by Ada")
    assert page.url.endswith(f"#/calls/{first['tool_calls'][0]['id']}")
    page.keyboard.press("Enter")
    expect(card).to_contain_text(second["preview"])
    card.get_by_role("button", name="Reject").click()
    page.keyboard.type("Too late.")
    page.get_by_role("button", name="Reject the call").click()
    expect(card).to_contain_text("Rejected by Ada")
    expect(page.get_by_role("link", name="Go to the inbox")).to_be_focused()
    page.keyboard.press("n")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()
    assert site.wait(first)["tool_calls"][0]["status"] == "completed"
    assert "Too late." in told(site.wait(second))[0]


def test_an_edit_keeps_a_big_id_and_survives_mistakes_and_live_updates(site, page, visit):
    job = site.run(call("transfer", account=int(BIG_ID), amount=500), RESULTS)
    visit("inbox")
    expect(review(page)).to_contain_text("Why it needs approvalOver 50 euros.")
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
    return_to_tab(page)
    expect(page.get_by_role("link", name="Next call")).to_be_visible()
    expect(editor).to_be_focused()
    approve.click()
    expect(page.get_by_role("article").first).to_contain_text("Approved")
    assert site.wait(job)["tool_calls"][0]["result"] == {"account": int(BIG_ID), "amount": 50}


def test_a_call_decided_elsewhere_says_so_and_keeps_what_was_typed(site, page, visit):
    job = site.run(call("gated", key=unique()), RESULTS)
    visit("inbox")
    review(page).get_by_role("button", name="Reject").click()
    page.keyboard.type("Let me expl")
    site.post(f"/v1/tool-calls/{only_call(site, job)['id']}/approve", by="Grace")
    return_to_tab(page)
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

    card = review(page)
    expect(card).to_contain_text("the upstream is down")
    card.get_by_role("button", name="It happened").click()
    page.get_by_label("Its result").fill(f'{{"receipt": {BIG_ID}}}')
    page.get_by_role("button", name="Record the result").click()
    expect(card).to_contain_text("Settled")
    page.get_by_role("link", name="Next call").click()
    card.get_by_role("button", name="It did not happen").click()
    page.get_by_role("button", name="Record the failure").click()
    expect(card).to_contain_text("Settled")
    assert only_call(site, happened)["result"] == {"receipt": int(BIG_ID)}
    assert "did not happen" in only_call(site, lost)["error"]["message"]


def test_the_whole_request_and_its_customer_can_be_read_before_approve_is_offered(site, page, visit):
    request = "Please refund \u202eme. " + "It never came, and I have waited for weeks. " * 8 + "Thank you."
    user = "customer-" + "0123456789" * 12 + "\u202e"
    mail = call("gated", key=unique(), text="Dear Ada,\nC:\\new")
    site.wait(site.post("/v1/jobs", input=site.model.script(mail, prompt=request), user=user))
    page.set_viewport_size({"width": 360, "height": 740})
    page.route("**/v1/jobs/job_*", lambda route: route.abort())
    visit("inbox")
    card = review(page)
    expect(card).to_contain_text("could not be read")
    expect(card.get_by_role("button")).to_have_count(0)

    page.unroute_all()
    return_to_tab(page)
    expect(card.get_by_role("button", name="Approve")).to_be_visible()
    for text in (request, user):
        shown = card.get_by_text(text.replace("\u202e", "\\u202e")).first
        expect(shown).to_be_in_viewport(ratio=1)
        assert shown.evaluate("(element) => element.scrollWidth <= element.clientWidth")
    assert '"Dear Ada,\n    C:\\\\new"' in card.locator("pre").text_content()
    card.get_by_role("button", name="Edit").click()
    assert json.loads(page.get_by_label("Arguments").input_value())["text"] == "Dear Ada,\nC:\\new"


def test_a_colleagues_edit_has_to_be_read_before_it_can_be_approved(site, page, visit):
    job = site.run(call("transfer", account=1, amount=60), RESULTS)
    asked = only_call(site, job)
    visit(f"calls/{asked['id']}")
    expect(page.get_by_role("button", name="Approve transfer")).to_be_visible()
    site.post(f"/v1/tool-calls/{asked['id']}/approve", arguments={"account": 1, "amount": 20_000})
    expect(page.get_by_text("changed since you saw it")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    page.get_by_role("button", name="I have read the change").click()
    expect(page.get_by_text("sign in as someone who has the role finance")).to_be_visible()
