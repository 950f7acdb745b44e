"""In a chaos run, a customer who adds messages to jobs under way. The model must read each exactly once."""

import json
import time
from contextlib import suppress

import httpx2

from tests.faults.deployment import history_is_whole
from tests.faults.load import PATIENCE, Customer, never_right
from tests.harness import unique
from toolq.testing import Turn, call

USER = "talkative"


class TalkativeCustomer(Customer):
    def shop(self, closing_time):
        """Gives each conversation's scripted prompt, with its id and the messages that were accepted."""
        chats = {}
        with httpx2.Client(timeout=5, trust_env=False) as self._http, suppress(TimeoutError):
            while not closing_time.is_set():
                self._give_up_at = time.monotonic() + PATIENCE
                work = Turn(calls=call("persist", key=unique(), seconds=0.3), delay=0.2)
                prompt = self._site.model.script(work, Turn(text="Noted.", delay=0.3))
                conversation, said = chats[prompt] = unique(), []
                for text in (prompt, *(f"Also {unique()}." for _ in range(4))):
                    body = {"input": text, "conversation_id": conversation, "user": USER, "if_busy": "steer"}
                    self._ask("POST", "/v1/jobs", json=body, headers={"idempotency-key": unique()})
                    said.append(text)
                    closing_time.wait(self._dice.uniform(0, 0.6))
        return chats


def audit_steered(site, chats):
    def as_it_should_be(prompt):
        conversation, said = chats[prompt]
        jobs = site.get("/v1/jobs", conversation_id=conversation)["data"]
        if not jobs or any(job["status"] != "completed" for job in jobs):
            return False
        history = site.messages(jobs[0])
        requests = [json.dumps(request.body) for request in site.model.requests(prompt)]
        return (
            [message["content"] for message in history if message["role"] == "user"] == said
            and history[-1]["role"] == "assistant"
            and history_is_whole(history)
            and all(max(request.count(text) for request in requests) == 1 for text in said)
        )

    return {"wrongly steered": [chats[prompt][0] for prompt in never_right(chats, as_it_should_be)]}
