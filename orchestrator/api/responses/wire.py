"""A response's output items, and the numbered events that tell of them."""

from typing import Any

from toolq.core import jsontext
from toolq.database.sql import Record
from toolq.orchestrator.api.events import Event

Item = dict[str, Any]

_SERVER_LABEL = "toolq"


class OutputWriter:
    """An item is replaced and never changed, since events that wait to be sent still hold it."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.event_count = 0
        self._events: list[Event] = []

    def emit(self, event: str, **data: Any) -> None:
        name = f"response.{event}"
        self._events.append(Event(name, {"type": name, "sequence_number": self.event_count, **data}))
        self.event_count += 1

    def take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def open_message(self, message_id: str) -> int:
        """Each `open_` method gives the item's index."""
        at = self._add({"type": "message", "id": message_id, "role": "assistant", "content": []})
        self._tell(at, "content_part.added", content_index=0, part=_text_part(""))
        return at

    def add_text(self, at: int, text: str) -> None:
        if text:
            self._tell(at, "output_text.delta", content_index=0, delta=text, logprobs=[])

    def close_message(self, at: int, text: str, status: str, phase: str) -> None:
        self._tell(at, "output_text.done", content_index=0, text=text, logprobs=[])
        self._tell(at, "content_part.done", content_index=0, part=_text_part(text))
        self._finish(at, status=status, content=[_text_part(text)], phase=phase)

    def refusal(self, message_id: str, text: str) -> None:
        at = self._add({"type": "message", "id": message_id, "role": "assistant", "content": []})
        part = {"type": "refusal", "refusal": text}
        self._tell(at, "content_part.added", content_index=0, part=part | {"refusal": ""})
        self._tell(at, "refusal.delta", content_index=0, delta=text)
        self._tell(at, "refusal.done", content_index=0, refusal=text)
        self._tell(at, "content_part.done", content_index=0, part=part)
        self._finish(at, status="completed", content=[part])

    def open_workers_call(self, call: Record) -> int:
        """As a `function_call`, it would be run a second time by the client's own loop."""
        item = {"type": "mcp_call", "id": call["id"], "server_label": _SERVER_LABEL}
        at = self._add_call(item | {"output": None, "error": None, "approval_request_id": None}, call)
        self._tell(at, "mcp_call.in_progress")
        return at

    def close_workers_call(self, at: int, status: str, answer: Any) -> None:
        if status == "failed":
            self._tell(at, "mcp_call.failed")
            self._finish(at, status=status, error={"type": "mcp_tool_execution_error", "content": answer})
        else:
            self._tell(at, "mcp_call.completed")
            self._finish(at, status=status, output=answer)

    def clients_call(self, call: Record) -> None:
        item = {"type": "function_call", "id": call["id"].replace("call_", "fc_"), "call_id": call["id"]}
        self._finish(self._add_call(item, call), status="completed")

    def _add_call(self, item: Item, call: Record) -> int:
        at = self._add(item | {"name": call["name"], "arguments": ""})
        arguments = jsontext.for_model(call["arguments"])
        self._tell(at, f"{item['type']}_arguments.delta", delta=arguments)
        self._tell(at, f"{item['type']}_arguments.done", name=call["name"], arguments=arguments)
        self.items[at] = self.items[at] | {"arguments": arguments}
        return at

    def _add(self, item: Item) -> int:
        self.items.append(item | {"status": "in_progress"})
        self.emit("output_item.added", output_index=len(self.items) - 1, item=self.items[-1])
        return len(self.items) - 1

    def _finish(self, at: int, **fields: Any) -> None:
        self.items[at] = self.items[at] | fields
        self.emit("output_item.done", output_index=at, item=self.items[at])

    def _tell(self, at: int, event: str, **data: Any) -> None:
        self.emit(event, item_id=self.items[at]["id"], output_index=at, **data)


def _text_part(text: str) -> Item:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
