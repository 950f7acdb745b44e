"""Answers a customer's message, and asks you before a large refund: python desk.py CUSTOMER MESSAGE"""

import argparse
import json
import sys

from toolq import Client

INSTRUCTIONS = "You work at a support desk. Look an order up before you refund it. Answer briefly."


def decide(client: Client, call_id: str) -> None:
    call = client.get_tool_call(call_id)
    if call.status != "awaiting_approval":  # someone has decided in the console
        return
    question = f"{call.approval_reason} Approve {call.name} {json.dumps(call.arguments)}? [y/N] "
    if input(question).strip().lower() in ("y", "yes"):
        client.approve(call, by="support-desk")
    else:
        client.reject(call, reason="The support desk declined it.", by="support-desk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("customer")
    parser.add_argument("message")
    asked = parser.parse_args()

    with Client() as client:
        job = client.submit(
            asked.message,
            user=asked.customer,
            instructions=INSTRUCTIONS,
            tools=["look_up_order", "refund", "give_voucher"],
            stream=True,
        )
        for event in client.events(job):
            match event.event:
                case "text.delta":
                    text = "".join(c for c in event.data["text"] if c.isprintable() or c == "\n")
                    print(text, end="", flush=True)
                case "text.reset":
                    print(" [starting again]")
                case "step.completed" if event.data["text"]:
                    print()
                case "tool_call.in_progress":
                    print(f"[{event.data['name']}, attempt {event.data['attempt']}]", flush=True)
                case "tool_call.awaiting_approval":
                    decide(client, event.data["id"])
        job = client.get(job)
    if job.status != "completed":
        sys.exit(job.error.message if job.error else "The job was cancelled.")


if __name__ == "__main__":
    main()
