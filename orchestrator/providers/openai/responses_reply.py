"""Replies of the Responses API, whole and streamed."""

from collections.abc import Callable
from typing import Any

from toolq.core.jsontext import well_formed
from toolq.orchestrator.providers.failures import failure_from, unusable
from toolq.orchestrator.providers.openai.portable_messages import refusal_in, text_of
from toolq.orchestrator.providers.openai.replies import (
    FILTERED,
    LiveText,
    SentCall,
    raw_of,
    read_turn,
)
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text, joined
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
# Built-in tools that leave the work to the caller.
_FOR_THE_CALLER = (
    "computer_call",
    "custom_tool_call",
    "local_shell_call",
    "apply_patch_call",
    "mcp_approval_request",
)


def read_reply(body: Any, request: ModelRequest) -> Reply:
    if not isinstance(body, dict):
        raise failure_from(body)
    if body.get("error"):
        raise failure_from(body["error"])
    status = body.get("status")
    if status in ("failed", "cancelled", "queued", "in_progress"):
        raise unusable(f"gave no finished reply (status: {status}).")
    if not isinstance(body.get("output"), list) and status != "incomplete":
        if body.get("choices"):
            raise unusable("answered in the Chat Completions form. Set TOOLQ_MODEL_API=chat.")
        raise failure_from(body) if body.get("message") or body.get("detail") else unusable("sent no output.")
    items = [
        {**item, "type": as_text(item.get("type")) or _kind(item)} for item in as_dicts(body.get("output"))
    ]
    if unanswerable := next((item["type"] for item in items if item["type"] in _FOR_THE_CALLER), None):
        raise ModelFailure(
            f"The model sent a {unanswerable}, which toolq cannot answer. "
            "`model_params.tools` takes only tools that the provider runs by itself."
        )
    messages = [item for item in items if item["type"] == "message"]
    # Commentary leads up to an answer, and would spoil one that has to be JSON.
    answers = [item for item in messages if item.get("phase") != "commentary"] or messages
    text = well_formed("".join(text_of(item.get("content")) for item in answers))
    refusal = well_formed("".join(refusal_in(item.get("content")) for item in messages))
    if as_dict(body.get("incomplete_details")).get("reason") == "content_filter":
        refusal = refusal or FILTERED
    sent = [] if refusal else [item for item in items if item["type"] == "function_call"]
    truncated = not refusal and "incomplete" in (status, *(item.get("status") for item in sent))
    sent_calls = (SentCall(item.get("call_id"), item.get("name"), item.get("arguments")) for item in sent)
    message, calls = read_turn(text or refusal, sent_calls, request.used_call_ids)
    raw = raw_of(
        "responses", request.model, items=_to_replay(items) if calls or (text and not refusal) else []
    )
    return Reply(
        message,
        raw,
        text,
        refusal or None,
        calls,
        truncated,
    )


def _kind(item: dict[str, Any]) -> str:
    return "function_call" if "name" in item else "message"


def _to_replay(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The items to send back. A call keeps only its place here: the rest is in the message."""
    # With `store=false` the server has forgotten reasoning that it gave only an id for,
    # and it refuses the id of any item whose reasoning is missing.
    kept = [i for i in items if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
    dropped = {"id"} if len(kept) < len(items) else set()
    while kept and kept[-1]["type"] == "reasoning":  # refused without the item that it led to
        kept.pop()
    result = []
    for item in kept:
        if item["type"] == "function_call_output":  # only the loop answers calls
            continue
        if item["type"] == "message":
            part = {"type": "output_text", "text": text_of(item.get("content")), "annotations": []}
            item = {**item, "role": "assistant", "content": [part]}
        unwanted = dropped | {"call_id", "name", "arguments"} if item["type"] == "function_call" else dropped
        if item["type"] == "reasoning":
            unwanted = set()
        result.append(
            {key: value for key, value in item.items() if value is not None and key not in unwanted}
        )
    return result


class ResponsesStream:
    def __init__(self, request: ModelRequest, on_text: Callable[[str], None]) -> None:
        self.ended = False
        self._request = request
        self._text = LiveText(on_text)
        self._items: list[dict[str, Any]] = []
        self._arguments: dict[str, list[str]] = {}
        self._in_commentary = False
        self._response: dict[str, Any] | None = None

    @property
    def billed(self) -> dict[str, Any]:
        return self._response or {}

    def add(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        if kind == "response.output_text.delta":
            if not self._in_commentary:
                self._text.add(as_text(event.get("delta")))
        elif kind == "response.output_item.added":
            self._in_commentary = as_dict(event.get("item")).get("phase") == "commentary"
        elif kind == "response.function_call_arguments.delta":
            self._arguments.setdefault(as_text(event.get("item_id")), []).append(as_text(event.get("delta")))
        elif kind == "response.output_item.done":
            self._items += as_dicts(event.get("item"))
        elif kind in _LAST_EVENTS:
            self._response = {"status": str(kind).removeprefix("response."), **as_dict(event.get("response"))}
            self.ended = True
        elif kind in ("error", "response.error") or event.get("error"):
            raise failure_from(event)

    def reply(self) -> Reply:
        if self._response is None:
            raise unusable("ended its stream before the reply was complete.")
        # Some servers leave out of the last event what they have already streamed.
        output = max(as_dicts(self._response.get("output")), self._items, key=len)
        for item in output:
            if (
                not item.get("arguments")
                and (item_id := as_text(item.get("id")))
                and item_id in self._arguments
            ):
                item["arguments"] = joined(self._arguments[item_id])
        if (text := self._text.whole()) and not any(text_of(item.get("content")) for item in output):
            output = [*output, {"type": "message", "content": text}]
        return read_reply(self._response | {"output": output}, self._request)
