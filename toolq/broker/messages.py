"""What goes through the broker."""

import base64
from typing import Any, NamedTuple

from toolq.core import jsontext

Notice = tuple[Any, ...]
"""A kind and its arguments, sent to every orchestrator:

ready SECONDS           a job can be claimed, now or in so long
due SECONDS             the sweeper will have work in so long
job ID STATUS           a job has new events
tools                   a process came or went
webhook                 there is one to deliver
forget KEY              a conversation was deleted
text ID STEP CLAIM OFFSET TEXT     the model wrote more. It has no TEXT until a reader has asked
replay ID ORIGIN        a reader in that process wants the text so far, and the rest
"""


class Delivery(NamedTuple):
    """A Celery task that tells a worker to look at a call."""

    queue: str
    tool: str
    call_id: str
    published_at: float
    tenant: str | None = None
    """A worker that is short of processes goes by it. The call's row decides everything else."""
    is_followed: bool = False
    """Whether another message was sent to its queue right behind it."""

    def envelope(self) -> dict[str, Any]:
        """Returns the message in version 2 of Celery's protocol, with only the fields that a worker needs.

        `send_task` would take longer than the transaction that made the call.
        """
        # A call that a worker requeues keeps its id, and each attempt gets a new one.
        task_id = f"{self.call_id}-{int(self.published_at * 1e6) % 16**8:08x}"
        return {
            "body": base64.b64encode(jsontext.dumps([[self.call_id], {}, None]).encode()).decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {
                "lang": "py",
                "task": task_of(self.tool),
                "id": task_id,
                "argsrepr": self.call_id,
                "kwargsrepr": "{}",
                "published_at": self.published_at,
                "tenant": self.tenant,
                "is_followed": self.is_followed,
            },
            "properties": {
                "body_encoding": "base64",
                "delivery_tag": task_id,
                "delivery_info": {"exchange": "", "routing_key": self.queue},
            },
        }


def task_of(tool: str) -> str:
    return f"tool.{tool}"


def queues_of(tool: str) -> tuple[str, str]:
    """Returns the tool's usual queue, and the one for tenants who have a backlog."""
    return f"tool.{tool}", f"tool.{tool}.bulk"
