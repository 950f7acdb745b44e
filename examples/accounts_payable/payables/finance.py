"""The finance team's side, in Slack: approvals, the pause and the audit log."""

import json
import os
from decimal import Decimal
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, HTTPException, Request
from slack_sdk.signature import SignatureVerifier
from sqlalchemy import select
from standardwebhooks import Webhook, WebhookVerificationError

from payables import slack
from payables.models import Session, User
from toolq import ApiError, Client

router = APIRouter()
# This key may vouch for anyone, so only requests that Slack has signed lead to its use.
toolq = Client(api_key=os.environ["SLACK_BOT_TOOLQ_KEY"], retry_seconds=1)  # Slack waits three seconds.
toolqs_signature = Webhook(os.environ["TOOLQ_WEBHOOK_SECRET"])
slacks_signature = SignatureVerifier(os.environ["SLACK_SIGNING_SECRET"])


async def signed_by_toolq(request: Request) -> dict:
    try:
        return toolqs_signature.verify(await request.body(), dict(request.headers))
    except (WebhookVerificationError, ValueError):
        raise HTTPException(401, "The signature is wrong.") from None


async def signed_by_slack(request: Request) -> dict:
    """The verifier also refuses a request that is over five minutes old."""
    body = await request.body()
    try:
        if slacks_signature.is_valid_request(body, dict(request.headers)):
            return dict(parse_qsl(body.decode()))
    except (TypeError, ValueError):  # The verifier raises these for a malformed header or body.
        pass
    raise HTTPException(401, "The signature is wrong.")


def user_of(slack_id: str) -> User | None:
    with Session() as session:
        return session.scalar(select(User).filter_by(slack_id=slack_id))


@router.post("/hooks/toolq")
def ask_for_approval(event: Annotated[dict, Depends(signed_by_toolq)]) -> None:
    """If Slack is away, this fails, and toolq sends the webhook again."""
    call = event["data"]
    if event["type"] not in ("tool_call.awaiting_approval", "tool_call.still_waiting"):
        return
    if call["name"] != "pay_invoice" or not call["approval_id"]:
        return
    invoice = call["arguments"]
    # With the approval_id, a press approves only what this message shows.
    value = f"{call['id']} {call['approval_id']}"
    buttons = [
        slack.button("Approve", "approve", value=value, style="primary"),
        slack.button("Reject", "reject", value=value, style="danger"),
        slack.button("Details", "details", url=f"{os.environ['TOOLQ_URL']}/#/calls/{call['id']}"),
    ]
    slack.post(
        f"{call['user']} wants to pay {Decimal(invoice['amount']):,.2f} euros to {invoice['supplier']} for "
        f"invoice {invoice['number']}, due on {invoice['due']}. {call['approval_reason']}",
        {"type": "actions", "elements": buttons},
    )


@router.post("/hooks/slack/buttons")
def decide(form: Annotated[dict, Depends(signed_by_slack)]) -> None:
    press = json.loads(form["payload"])
    [button] = press["actions"]
    if button["action_id"] in ("approve", "reject"):
        slack.post(send_decision(button, user_of(press["user"]["id"])), thread=press["message"]["ts"])


def send_decision(button: dict, user: User | None) -> str:
    """This only says who pressed. toolq checks their role, counts them once, and refuses the requester."""
    if user is None:
        return "Only people with an account can decide."
    call_id, approval_id = button["value"].split()
    try:
        if button["action_id"] == "reject":
            toolq.reject(call_id, by=user.name, roles=[user.role])
            return f"{user.name} rejected it."
        call = toolq.approve(call_id, by=user.name, roles=[user.role], approval_id=approval_id)
        return f"{user.name} approved it: {len(call.approvals)} of {call.approvals_required}."
    except ApiError as error:
        return f"{user.name}: {error.message}"


@router.post("/hooks/slack/command")
def payments_command(form: Annotated[dict, Depends(signed_by_slack)]) -> dict:
    user = user_of(form["user_id"])
    if user is None or user.role != "finance":
        return {"text": "Only the finance team can use this command."}
    match form.get("text", "").strip():
        case "pause":
            toolq.pause("pay_invoice")
            return {"response_type": "in_channel", "text": f"{user.name} paused all payments."}
        case "resume":
            toolq.resume("pay_invoice")
            return {"response_type": "in_channel", "text": f"{user.name} resumed payments."}
        case "log":
            lines = [
                f"{entry.at:%Y-%m-%d %H:%M} {entry.kind} {(entry.arguments or {}).get('number', '')} "
                f"{entry.person or entry.outcome or entry.key}"
                for entry in toolq.audit(tool="pay_invoice", limit=20)
            ]
            text = "\n".join(lines)[:3000] or "Nothing has happened yet."
            return {"blocks": [{"type": "section", "text": slack.plain(text)}]}
    return {"text": "Use /payments pause, /payments resume or /payments log."}
