"""Counts a reply's bytes on their way to an SDK, which would otherwise read and parse any amount."""

from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import httpx2

from toolq.orchestrator.providers.reply_size import ReplySize

_CONNECT_SECONDS = 10


class LimitedClient(httpx2.AsyncClient):
    def __init__(self, seconds: float, new_size: Callable[[], ReplySize]) -> None:
        super().__init__(
            # It is later than the request's own deadline, which has the clearer message.
            timeout=httpx2.Timeout(seconds + _CONNECT_SECONDS, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=100),
        )
        self.new_size = new_size

    async def send(self, request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        sent = await super().send(request, stream=True, **options)
        # The bytes are counted after decompression, so these two headers no longer describe them.
        dropped = (b"content-encoding", b"content-length")
        response = httpx2.Response(
            sent.status_code,
            headers=[(name, value) for name, value in sent.headers.raw if name.lower() not in dropped],
            stream=_LimitedBody(sent, self.new_size(), stream and sent.is_success),
            request=sent.request,
            extensions=sent.extensions,
        )
        if not stream:
            try:
                await response.aread()
            finally:
                await response.aclose()
        return response


class _LimitedBody(httpx2.AsyncByteStream):
    def __init__(self, sent: httpx2.Response, size: ReplySize, is_stream: bool) -> None:
        self._sent, self._size, self._is_stream = sent, size, is_stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._sent.aiter_bytes():
            self._size.add(chunk, is_stream=self._is_stream)
            yield chunk

    async def aclose(self) -> None:
        await self._sent.aclose()


def limit_boto_reply(new_size: Callable[[], ReplySize], response_dict: dict[str, Any], **_: object) -> None:
    """Handles boto3's `before-parse` event. By then boto3 has read any reply that is not a stream."""
    if isinstance(body := response_dict["body"], bytes):
        new_size().add(body, is_stream=False)
    else:
        response_dict["body"] = _LimitedEvents(body, new_size())


class _LimitedEvents:
    def __init__(self, body: Any, size: ReplySize) -> None:
        self._body, self._size = body, size

    def stream(self) -> Iterator[bytes]:
        for chunk in self._body.stream():
            self._size.add(chunk, is_stream=True)
            yield chunk

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)
