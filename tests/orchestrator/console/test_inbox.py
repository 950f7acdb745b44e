"""Approving, editing, rejecting and settling calls."""

import json

from playwright.sync_api import expect

from tests.harness import told, unique
from tests.orchestrator.console.browser import return_to_tab, sign_in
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
    expect(page.get_by_role("article")).to_contain_text("Why it needs approvalOver 50 euros.")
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


def test_the_whole_request_and_its_customer_can_be_read_before_approve_is_offered(site, page, visit):
    request = "Please refund \u202eme. " + "It never came, and I have waited for weeks. " * 8 + "Thank you."
    user = "customer-" + "0123456789" * 12 + "\u202e"
    mail = call("gated", key=unique(), text="Dear Ada,\nC:\\new")
    site.wait(site.post("/v1/jobs", input=site.model.script(mail, prompt=request), user=user))
    page.set_viewport_size({"width": 360, "height": 740})
    page.route("**/v1/jobs/job_*", lambda route: route.abort())
    visit("inbox")
    card = page.get_by_role("article")
    expect(card).to_contain_text("could not be read")
    expect(card.get_by_role("button")).to_have_count(0)

    page.unroute_all()
    return_to_tab(page)
    expect(card.get_by_role("button", name="Approve")).to_be_visible()
    for text in (request, user):
        shown = card.get_by_text(text.replace("\u202e", "\\u202e"))
        expect(shown).to_be_in_viewport(ratio=1)
        assert shown.evaluate("(element) => element.scrollWidth <= element.clientWidth")
    assert '"Dear Ada,\n    C:\\\\new"' in card.locator("pre").text_content()
    card.get_by_role("button", name="Edit").click()
    assert json.loads(page.get_by_label("Arguments").input_value())["text"] == "Dear Ada,\nC:\\new"


def test_a_card_that_has_just_moved_takes_no_click(site, page, visit):
    job = site.run([call("gated", key=unique()) for _ in range(2)], "Done.")
    visit("inbox")
    box = page.get_by_role("button", name="Approve").first.bounding_box()
    # As a hand does that was already on its way: look at what is there the moment that the first has gone.
    page.evaluate(
        """([x, y]) => new MutationObserver(() => {
            const oneLeft = document.querySelectorAll("article").length === 1;
            if (oneLeft) window.hit ??= document.elementFromPoint(x, y);
        }).observe(document.body, {childList: true, subtree: true})""",
        [box["x"] + 20, box["y"] + 10],
    )
    site.post(f"/v1/tool-calls/{min(each['id'] for each in job['tool_calls'])}/reject")
    return_to_tab(page)
    expect(page.get_by_role("article")).to_have_count(1)
    assert page.get_by_role("button", name="Approve").bounding_box() == box
    assert page.evaluate("hit.localName") != "button"
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("article")).to_contain_text("Approved")


def test_on_a_touch_screen_no_card_moves_until_the_person_says_so(site, chromium):
    first, _ = (site.run(call("charge", key=unique(), then="raise"), "Done.") for _ in range(2))
    with chromium.new_context(
        viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True
    ) as phone:
        page = phone.new_page()
        page.goto(f"{site.url}/#/inbox")
        sign_in(page, site.key)
        cards = page.get_by_role("article")
        box = cards.nth(1).bounding_box()
        cards.first.locator("time").evaluate("(time) => (time.firstChild.data = '')")  # its width varies
        site.post(f"/v1/tool-calls/{first['tool_calls'][0]['id']}/resolve", result=1)
        return_to_tab(page)
        expect(cards.first).to_contain_text("Settled")
        assert cards.nth(1).bounding_box() == box
        page.get_by_role("button", name="Clear 1 done").tap()
        expect(cards).to_have_count(1)
