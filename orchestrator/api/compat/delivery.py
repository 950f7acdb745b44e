"""Getting an answer to a client that waits for it, and giving its job up if the client goes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Generic, TypeVar

from toolq.orchestrator.api.compat.handler import Handler
from toolq.orchestrator.api.routing import ApiRequest

Piece = TypeVar("Piece")
Answer = TypeVar("Answer")

# A stream's status waits this long for its first news, so that an early error can still be an HTTP error.
QUIET_SECONDS = 5


class Delivery(Generic[Piece, Answer]):
    def __init__(
        self,
        request: ApiRequest,
        handler: Handler,
        answer: Callable[[Callable[[Piece], None]], Coroutine[Any, Any, Answer]],
        is_news: Callable[[Piece], bool] = lambda _: True,
    ) -> None:
        """`answer` is given a function by which to send the pieces of a stream."""
        self._request, self._handler, self._is_news = request, handler, is_news
        self._pieces: asyncio.Queue[Piece | None] = asyncio.Queue()
        self._stirred = asyncio.Event()
        self._answering = asyncio.create_task(answer(self._put))
        self._answering.add_done_callback(self._on_end)

    async def begin(self, streams: bool) -> bool:
        """Wait until the reply can begin. False if the client has gone. Raises an error that came first."""
        # The body has been read, so all that can still come is the disconnect.
        leaving = asyncio.ensure_future(self._request.receive())
        stirring = asyncio.create_task(self._stirred.wait())
        timeout = QUIET_SECONDS if streams else None
        done, pending = await asyncio.wait(
            [leaving, stirring], timeout=timeout, return_when="FIRST_COMPLETED"
        )
        for waiter in pending:
            waiter.cancel()
        if leaving in done:
            self._answering.cancel()
            return False
        if self._answering.done():
            self._answering.result()
        elif serving := asyncio.current_task():
            self._handler.may_be_retried = False
            # That task ends with the stream. If there is no answer by then, the client has gone.
            serving.add_done_callback(lambda _: self._answering.cancel())
        return True

    async def pieces(self) -> AsyncIterator[Piece]:
        while (piece := await self._pieces.get()) is not None:
            yield piece

    def result(self) -> Answer:
        return self._answering.result()

    def _put(self, piece: Piece | None) -> None:
        self._pieces.put_nowait(piece)
        if piece is None or self._is_news(piece):
            self._stirred.set()

    def _on_end(self, task: asyncio.Task[Answer]) -> None:
        self._put(None)
        if task.cancelled():
            self._handler.abandon()
        else:
            task.exception()  # or asyncio would log one that a vanished client never read
