"""Messages to the finance team's channel."""

import html
import os

from slack_sdk import WebClient


def post(text: str, *blocks: dict, thread: str | None = None) -> None:
    """The text is sent as plain text, so that nothing from an invoice can become a link or a mention."""
    client = WebClient(os.environ["SLACK_BOT_TOKEN"], os.environ.get("SLACK_URL", WebClient.BASE_URL))
    client.chat_postMessage(
        channel=os.environ["SLACK_CHANNEL"],
        thread_ts=thread,
        text=html.escape(text, quote=False),
        blocks=[{"type": "section", "text": plain(text)}, *blocks],
    )


def button(label: str, action: str, **more: str) -> dict:
    return {"type": "button", "text": plain(label), "action_id": action, **more}


def plain(text: str) -> dict:
    return {"type": "plain_text", "text": text}
