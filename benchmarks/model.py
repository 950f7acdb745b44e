"""A Chat Completions server that follows the plan in the last prompt: `python -m benchmarks.model PORT`.

It shares the cores with what is measured, so it parses only the messages from that prompt on.
`GET /state` counts the requests to each path and the replies on hold, and `POST /release` sends those.
"""

import asyncio
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, cast

import httptools
import uvloop

from benchmarks.workload import MARK, TOKENS_A_SECOND, Plan

_decoder = json.JSONDecoder()
_SUMMARIZE = b"You summarize"
_EVENT = (
    b'data: {"id":"reply","object":"chat.completion.chunk","created":0,"model":"scripted",'
    b'"choices":[{"index":0,"delta":%b,"logprobs":null,"finish_reason":%b}]}\n\n'
)


def read_turn(body: bytes) -> tuple[Plan, list[str]]:
    """The plan, and the first word of each result since."""
    prompt_starts = body.rindex(b"{", 0, body.rindex(MARK.encode()))
    (prompt, *later), _ = _decoder.raw_decode("[" + body[prompt_starts:].decode())
    sums = [message["content"].partition(" ")[0] for message in later if message["role"] == "tool"]
    return Plan(**json.loads(prompt["content"].removeprefix(MARK))), sums


def completion(plan: Plan, sums: list[str]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": " ".join(sums)}
    more = len(sums) < plan.rounds * plan.width
    if more:
        message["content"] = None
        message["tool_calls"] = [_call(plan, len(sums) + place) for place in range(plan.width)]
    return {
        "id": f"reply_{plan.seed}_{len(sums)}",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if more else "stop"}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def _call(plan: Plan, number: int) -> dict[str, Any]:
    arguments = json.dumps({"a": plan.seed, "b": number, **plan.more_arguments})
    function = {"name": plan.tool, "arguments": arguments}
    return {"id": f"c{plan.seed}x{number}", "type": "function", "function": function}


class Connection(asyncio.Protocol):
    def __init__(self, requests: Counter[str], held: list[Callable[[], None]]) -> None:
        self._requests, self._held = requests, held
        self._parser = httptools.HttpRequestParser(self)
        self._path, self._body = b"", bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, piece: bytes) -> None:
        self._path += piece

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        path, body = self._path.decode(), bytes(self._body)
        self._path, self._body = b"", bytearray()
        if path.endswith("/chat/completions"):
            self._requests[path] += 1
            if _SUMMARIZE in body[:1000]:
                self._send(completion(Plan(rounds=0), ["A summary."] * 20))
            else:
                self._complete(*read_turn(body))
            return
        while path == "/release" and self._held:
            self._held.pop()()
        self._send({"requests": self._requests, "held": len(self._held)})

    def _complete(self, plan: Plan, sums: list[str]) -> None:
        def reply() -> None:
            if plan.tokens:
                self._streaming = asyncio.create_task(self._stream(plan.tokens))
            else:
                self._send(completion(plan, sums))

        if plan.hold and not sums:
            self._held.append(reply)
        elif plan.think:
            asyncio.get_running_loop().call_later(plan.think, reply)
        else:
            reply()

    async def _stream(self, tokens: int) -> None:
        """Streams begin at random within a second, so that their tokens do not all come together."""
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        self._transport.write(head)
        start = time.time() + random.random()
        for due in (start + number / TOKENS_A_SECOND for number in range(tokens)):
            await asyncio.sleep(due - time.time())
            self._send_chunk(_EVENT % (b'{"content":"%.3f "}' % due, b"null"))
        self._send_chunk(_EVENT % (b"{}", b'"stop"') + b"data: [DONE]\n\n")
        self._send_chunk(b"")

    def _send_chunk(self, chunk: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _send(self, document: dict[str, Any]) -> None:
        if not self._transport.is_closing():
            body = json.dumps(document).encode()
            head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
            self._transport.write(head % len(body) + body)


async def serve(port: int) -> None:
    requests: Counter[str] = Counter()
    held: list[Callable[[], None]] = []
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(requests, held), "127.0.0.1", port, backlog=4096
    )
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
