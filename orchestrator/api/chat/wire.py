"""An answer in OpenAI's shapes: whole, or as the chunks of a stream."""

import time
from typing import Any

from toolq.core import jsontext
from toolq.orchestrator.api.chat.replies import Answer


class CompletionWriter:
    def __init__(self, job_id: str, after_step: int, model: str, include_usage: bool) -> None:
        self._head = {"id": f"chatcmpl-{job_id}-{after_step}", "created": int(time.time()), "model": model}
        self._include_usage = include_usage

    def whole(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": answer.content, "refusal": None} | answer.extras
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": answer.finish_reason}
        return self._head | {
            "object": "chat.completion",
            "created": answer.created,
            "choices": [choice],
            "usage": _usage(answer),
        }

    def opening(self) -> bytes:
        return self._delta({"role": "assistant", "content": None})

    def text(self, text: str) -> bytes:
        return self._delta({"content": text})

    def closing(self, answer: Answer) -> bytes:
        """All of the answer but its content."""
        deltas: list[dict[str, Any]] = [
            {"tool_calls": [{"index": index, **call}]}
            for index, call in enumerate(answer.extras.get("tool_calls", ()))
        ] or ([answer.extras] if answer.extras else [])
        if answer.content == "":
            deltas.append({"content": ""})
        chunks = [*map(self._delta, deltas), self._delta({}, answer.finish_reason)]
        if self._include_usage:
            chunks.append(self._chunk(choices=[], usage=_usage(answer)))
        return b"".join([*chunks, b"data: [DONE]\n\n"])

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return self._chunk(choices=[choice], **({"usage": None} if self._include_usage else {}))

    def _chunk(self, **fields: Any) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk"} | fields)


def event(data: dict[str, Any]) -> bytes:
    return f"data: {jsontext.dumps(data)}\n\n".encode()


def _usage(answer: Answer) -> dict[str, int]:
    return {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
    }
