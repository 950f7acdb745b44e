"""A successful response's bytes, read as a stream or as one document by what they hold."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from toolq.orchestrator.providers.failures import failure_from, unusable
from toolq.orchestrator.providers.openai import chat, output, responses, responses_reply
from toolq.orchestrator.providers.openai.chat_stream import ChatStream
from toolq.orchestrator.providers.openai.replies import read_bill
from toolq.orchestrator.providers.openai.wire import EventDecoder, as_dict, parse_or_none
from toolq.orchestrator.providers.reply_size import ReplySize
from toolq.orchestrator.providers.types import Bill, ModelFailure, ModelRequest, Reply

LARGE_BYTES = 128 * 1024
"""More than this is parsed in a thread, so that other jobs' steps go on meanwhile."""
# The first line tells. Servers ignore `stream`, and mislabel what they send.
_EVENT_STREAM = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry|error|):")
_SNIFFED_BYTES = 10


class Stream(Protocol):
    ended: bool

    @property
    def billed(self) -> dict[str, Any]:
        """The fields that have told of its usage so far."""

    def add(self, event: dict[str, Any], /) -> None: ...

    def reply(self) -> Reply: ...


@dataclass(frozen=True, slots=True)
class Api:
    path: str
    encode: Callable[[dict[str, Any], dict[str, Any] | None, str], bytes]
    request_body: Callable[[ModelRequest], bytes]
    read_reply: Callable[[Any, ModelRequest], Reply]
    stream: Callable[[ModelRequest, Callable[[str], None]], Stream]
    has_stop: bool = True


APIS = {
    "chat": Api("chat/completions", chat.encode, chat.request_body, chat.read_reply, ChatStream),
    "responses": Api(
        "responses",
        responses.encode,
        responses.request_body,
        responses_reply.read_reply,
        responses_reply.ResponsesStream,
        has_stop=False,
    ),
}


class ReplyReader:
    """Takes a body in chunks. `feed` and `reply` raise only `ModelFailure`."""

    def __init__(self, api: Api, request: ModelRequest, max_bytes: int, max_values: int) -> None:
        self._api, self._request = api, request
        self.size = ReplySize(max_bytes, max_values)
        self._stops = [] if api.has_stop else _stop_sequences(request)
        self._line_bytes = 0
        self._body = bytearray()
        self._is_document = False
        self._streamed: tuple[EventDecoder, Stream] | None = None
        self._document: Any = None
        self._texts: list[str] = []
        self._held_back = ""
        # Text that has yet to be unwrapped is given only once it is whole.
        self._live = request.stream and not output.needs_wrapper(request.output_schema)
        self._gave_text = False

    @property
    def ended(self) -> bool:
        """A stream has said that it is complete."""
        return self._streamed is not None and self._streamed[1].ended

    @property
    def bill(self) -> Bill | None:
        """None until some of a reply has come. An error in its place is free, unless it gives a count."""
        billed = self._streamed[1].billed if self._streamed else as_dict(self._document)
        has_come = self._gave_text or any(billed.get(key) for key in ("usage", "choices", "output"))
        return read_bill(billed) if has_come else None

    def take_texts(self) -> list[str]:
        """What has come of the answer since this was last called, if the request streams."""
        texts, self._texts = self._texts, []
        return texts

    def would_parse(self, chunk: bytes) -> int:
        """How many bytes `feed` would parse for this chunk."""
        ends_a_line = not self._is_document and (b"\n" in chunk or b"\r" in chunk)
        return self._line_bytes + len(chunk) if ends_a_line else 0

    def feed(self, chunk: bytes) -> None:
        self._line_bytes = len(chunk) if self.would_parse(chunk) else self._line_bytes + len(chunk)
        unparsed = chunk
        if self._streamed is None:
            self._body += chunk
            if not self._is_document and _EVENT_STREAM.match(self._body):
                self._streamed = EventDecoder(), self._api.stream(self._request, self._add_text)
                unparsed = bytes(self._body)
            elif not self._is_document:
                self._body = self._body.lstrip()  # some servers send blanks while they think
                self._is_document = len(self._body) >= _SNIFFED_BYTES
        self.size.add(chunk, is_stream=self._streamed is not None)
        if self._streamed is None:
            return
        decoder, stream = self._streamed
        for name, data in decoder.feed(unparsed):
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
        try:
            reply = replace(self._as_sent(), bill=self.bill or Bill())
        except ModelFailure as failure:
            failure.bill = self.bill
            raise
        text = self._before_any_stop(reply.text)
        if output.needs_wrapper(self._request.output_schema):
            text = output.unwrapped(text)
        if text != reply.text:
            # `raw` has the text as it was sent, which only a reply with calls needs to keep.
            raw = reply.raw if reply.calls else None
            reply = replace(reply, text=text, message=reply.message | {"content": text}, raw=raw)
        if self._request.stream and (rest := self._held_back if self._gave_text else text):
            self._texts.append(rest)
        return reply

    def _as_sent(self) -> Reply:
        if self._streamed is not None:
            self.feed(b"\n\n")
            return self._streamed[1].reply()
        text = self._body.decode("utf-8-sig", "replace")
        if (body := parse_or_none(text)) is None:
            if text.lstrip().startswith("{") or not text.strip():
                raise unusable("sent a reply that is empty, or is broken JSON.")
            raise failure_from(text)
        self._document = body
        return self._api.read_reply(body, self._request)

    def _add_text(self, text: str) -> None:
        if not self._live:
            return
        if self._stops:
            # The last few characters wait, since they may be the start of a stop sequence.
            text = self._before_any_stop(uncut := self._held_back + text)
            self._live = text == uncut
            sure = max(0, len(text) - max(map(len, self._stops)) + 1)
            text, self._held_back = text[:sure], text[sure:]
        if text:
            self._texts.append(text)
            self._gave_text = True

    def _before_any_stop(self, text: str) -> str:
        for stop in self._stops:
            text = text.partition(stop)[0]
        return text


def _stop_sequences(request: ModelRequest) -> list[str]:
    stop = request.params.get("stop")
    return [each for each in (stop if isinstance(stop, list) else [stop]) if each and isinstance(each, str)]
