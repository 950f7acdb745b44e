"""Signing in at a real OpenID provider, and approving as the person whom it names."""

import sys
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from tests.harness import until
from tests.harness.processes import Process, free_port
from toolq import Client


@pytest.fixture(scope="module")
def console(deployment):
    """The address of a further API of the deployment, which trusts the provider."""
    stack, port, providers_port = deployment[0], free_port(), free_port()
    url, issuer = f"http://127.0.0.1:{port}/", f"http://127.0.0.1:{providers_port}/o"
    command = [sys.executable, str(Path(__file__).with_name("provider.py")), str(providers_port), url]
    provider = Process(command, stack.folder / "provider.log", cwd=stack.folder)
    stack.processes.append(provider)
    settings = {"TOOLQ_OIDC_AUDIENCE": "console", "TOOLQ_OIDC_CLIENT_ID": "console"}
    settings |= {"TOOLQ_OIDC_ISSUER": issuer, "TOOLQ_API_KEYS": "default:backend:submit+approve+vouch"}
    api = stack.start_orchestrator("--only", "api", port=port, **settings)
    until(lambda: stack.assert_running(provider) and httpx2.get(f"{issuer}/.well-known/jwks.json").is_success)
    yield url
    for process in (api, provider):
        process.destroy()


def test_a_person_signs_in_and_gives_one_of_two_approvals_for_only_what_they_saw(console, chromium):
    with Client(console, "backend") as backend, chromium.new_page() as page:
        asked = backend.call("transfer", {"account": 1, "amount": 50_000})
        page.goto(link := f"{console}#/calls/{asked.id}")
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password").fill("lovelace")
        page.keyboard.press("Enter")
        card = page.get_by_role("article")
        expect(card).to_contain_text("2 people with the role finance")
        assert page.url == link

        def edit_first(route):
            backend.approve(asked, {"account": 1, "amount": 60_000}, by="bob", roles=["finance"])
            route.continue_()

        page.route("**/approve", edit_first, times=1)
        card.get_by_role("button", name="Approve").click()
        expect(card).to_contain_text(["changed since you saw it"])
        expect(card).to_contain_text(["Approved by bob"])
        card.get_by_role("button", name="I have read the change").click()
        card.get_by_role("button", name="Approve").click()
        expect(card).to_contain_text("Approved by ada")
        paid = backend.get_tool_call(asked, max_wait=60)
        assert (paid.result["amount"], [each.person for each in paid.approvals]) == (60_000, ["bob", "ada"])


def test_a_link_cannot_sign_its_reader_in(console, chromium):
    with chromium.new_page() as page:
        page.goto(f"{console}?code=of-another&state=made-up")
        expect(page.get_by_role("alert")).to_contain_text("did not begin here")
        assert page.url == console
