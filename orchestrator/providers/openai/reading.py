"""A successful response's bytes, read as a stream or as one document by what they hold."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from toolq.orchestrator.providers.openai import chat, responses, responses_reply
from toolq.orchestrator.providers.openai.chat_stream import ChatStream
from toolq.orchestrator.providers.openai.failures import failure_from, unusable
from toolq.orchestrator.providers.openai.wire import EventDecoder, parse_or_none
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply

MAX_REPLY_BYTES = 256 * 1024 * 1024
# The first line tells. Servers ignore `stream`, and mislabel what they send.
_EVENT_STREAM = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry|error|):")
_SNIFFED_BYTES = 10


class Stream(Protocol):
    ended: bool

    def add(self, event: dict[str, Any], /) -> None: ...

    def reply(self) -> Reply: ...


@dataclass(frozen=True, slots=True)
class Api:
    path: str
    encode: Callable[[dict[str, Any], dict[str, Any] | None, str], bytes]
    request_body: Callable[[ModelRequest], bytes]
    read_reply: Callable[[Any, ModelRequest], Reply]
    stream: Callable[[ModelRequest, Callable[[str], None]], Stream]


APIS = {
    "chat": Api("chat/completions", chat.encode, chat.request_body, chat.read_reply, ChatStream),
    "responses": Api(
        "responses",
        responses.encode,
        responses.request_body,
        responses_reply.read_reply,
        responses_reply.ResponsesStream,
    ),
}


class ReplyReader:
    """Takes a body in chunks. `feed` and `reply` raise only `ModelFailure`."""

    def __init__(self, api: Api, request: ModelRequest, on_text: Callable[[str], None]) -> None:
        self._api, self._request = api, request
        self._on_text = on_text if request.stream else lambda text: None
        self._size = 0
        self._body = bytearray()
        self._is_document = False
        self._streamed: tuple[EventDecoder, Stream] | None = None

    @property
    def ended(self) -> bool:
        """A stream has said that it is complete."""
        return self._streamed is not None and self._streamed[1].ended

    def feed(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise ModelFailure(f"The model server sent a reply of more than {MAX_REPLY_BYTES >> 20} MiB.")
        if self._streamed is None:
            self._body += chunk
            if self._is_document:
                return
            if not _EVENT_STREAM.match(self._body):
                self._is_document = len(self._body.lstrip()) >= _SNIFFED_BYTES
                return
            self._streamed = EventDecoder(), self._api.stream(self._request, self._on_text)
            chunk = bytes(self._body)
        decoder, stream = self._streamed
        for name, data in decoder.feed(chunk):
            if stream.ended:
                break
            if name == "error":
                raise failure_from(data)
            if isinstance(data, dict):
                stream.add({"type": name, **data} if name else data)
            elif data == "[DONE]":
                stream.ended = True
            elif isinstance(data, list) or (isinstance(data, str) and data.startswith("{")):
                # To skip it would be to lose a piece of the text or of the arguments, unnoticed.
                raise failure_from(data) if isinstance(data, list) else unusable("streamed broken JSON.")

    def reply(self) -> Reply:
        if self._streamed is not None:
            self.feed(b"\n\n")
            return self._streamed[1].reply()
        text = self._body.decode("utf-8-sig", "replace")
        if (body := parse_or_none(text)) is None:
            if text.lstrip().startswith("{") or not text.strip():
                raise unusable("sent a reply that is empty, or is broken JSON.")
            raise failure_from(text)
        reply = self._api.read_reply(body, self._request)
        if reply.text:
            self._on_text(reply.text)
        return reply
