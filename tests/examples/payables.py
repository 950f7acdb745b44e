"""What people do with examples/accounts_payable, over HTTP."""

import hashlib
import hmac
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import httpx2

from tests.harness.processes import unique, until

EXAMPLE = Path(__file__).parents[2] / "examples" / "accounts_payable"
PASSWORD = "made-up pässword"
SLACK_SECRET = "made-up"


def new_invoice(amount, supplier="acme", due=None):
    return {
        "supplier": supplier,
        "number": unique().upper(),
        "amount": amount,
        "due": str(due or datetime.now(UTC).date()),
    }


def payments_of(site, *invoices):
    numbers = {invoice["number"] for invoice in invoices}
    return [payment for payment in site.outside.payments if payment["text"] in numbers]


@contextmanager
def signed_in(site, name):
    with httpx2.Client(base_url=site.url, timeout=60, trust_env=False) as browser:
        browser.post("/session", data={"name": name, "password": PASSWORD}).raise_for_status()
        yield browser


def from_slack(site, path, form, secret=SLACK_SECRET, age=0):
    body, at = urlencode(form), str(int(time.time() - age))
    signature = hmac.new(secret.encode(), f"v0:{at}:{body}".encode(), hashlib.sha256).hexdigest()
    headers = {"x-slack-request-timestamp": at, "x-slack-signature": f"v0={signature}"}
    return httpx2.post(
        f"{site.url}/hooks/slack/{path}", content=body, headers=headers, timeout=60, trust_env=False
    )


def buttons_for(site, invoice):
    """Waits for the message in Slack that asks for this invoice's approval."""
    asks = until(lambda: [each for each in site.outside.messages if invoice["number"] in each["text"]])
    return {button["action_id"]: button for button in asks[-1]["blocks"][1]["elements"]}


def press(site, button, name, **signing):
    payload = {"user": {"id": f"U{name.upper()}"}, "message": {"ts": "1.5"}, "actions": [button]}
    return from_slack(site, "buttons", {"payload": json.dumps(payload)}, **signing)
