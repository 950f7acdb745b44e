"""Replies that may be large. However slow its reader, each holds only a piece or two in memory."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing, suppress
from typing import Any

from fastapi import Response
from starlette.types import Message, Receive, Scope, Send

from toolq.core import jsontext
from toolq.core.errors import DatabaseUnavailable
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.documents import Document, Part
from toolq.settings import MIB
from toolq.store.engine.large import ValueGone
from toolq.store.engine.store import Store

_PIECE_BYTES = MIB
_STALLED_SECONDS = 60
_JSON = "application/json"


async def send_view(service: Service, view: Any, status: int = 200) -> Response:
    return await send_document(service, Document.of(view), status)


async def send_document(service: Service, document: Document, status: int = 200) -> Response:
    if document.size <= _PIECE_BYTES:
        with suppress(ValueGone):
            return Response(await _read(service, document), status, media_type=_JSON)

    async def alone() -> AsyncGenerator[Document]:
        yield document

    return Stream(service, alone(), status, {"content-type": _JSON, "content-length": str(document.size)})


async def send_page(
    service: Service, read: Callable[[Store], Iterable[tuple[object, Any]]], limit: int | None = None
) -> Response:
    """`read` gives each item's cursor and view, and one more than the limit if there is a next page."""
    most_bytes = service.settings.max_page_bytes
    page = await service.threads.call(lambda store: _page_of(read(store), limit, most_bytes))
    return await send_document(service, page)


def _page_of(items: Iterable[tuple[object, Any]], limit: int | None, most_bytes: int) -> Document:
    parts: list[Part] = []
    size, last, following = 0, None, None
    for count, (cursor, view) in enumerate(items):
        if count == limit or size > most_bytes:
            following = str(last)
            break
        item = Document.of(view)
        parts += ["," if count else "", *item.parts]
        size, last = size + item.size, cursor
    return Document(['{"data":[', *parts, f'],"next":{jsontext.dumps(following)}}}'])


class Stream(Response):
    """Sends documents one after another. If it cannot finish, it breaks the connection off."""

    def __init__(
        self, service: Service, documents: AsyncGenerator[Document], status: int, headers: dict[str, str]
    ) -> None:
        self._service, self._documents = service, documents
        self.status_code, self.background = status, None
        self.may_go_on: Callable[[], bool] = lambda: True
        self._waiting_since = math.inf
        """When the write that the reader has yet to take began."""
        self.init_headers(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with asyncio.TaskGroup() as tasks:
            sending, leaving = tasks.create_task(self._send(send)), tasks.create_task(_disconnect(receive))
            # A timeout on each write would cost a stream more than the write does.
            while not (sending.done() or leaving.done()) and (patience := self._patience()) > 0:
                await asyncio.wait([sending, leaving], timeout=patience, return_when="FIRST_COMPLETED")
            sending.cancel()
            leaving.cancel()

    def _patience(self) -> float:
        return _STALLED_SECONDS - max(0, time.monotonic() - self._waiting_since)

    async def _send(self, send: Send) -> None:
        async def unless_stalled(message: Message) -> None:
            self._waiting_since = time.monotonic()
            await send(message)
            self._waiting_since = math.inf

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        with suppress(ValueGone, DatabaseUnavailable):
            async with aclosing(self._documents) as documents:
                async for document in documents:
                    if not self.may_go_on():
                        break
                    for piece in document.split(_PIECE_BYTES):
                        if piece.has_holes:
                            async with self._service.large_reads:
                                body = await _read(self._service, piece)
                        else:
                            body = piece.read(self._service.runtime.store).encode()
                        await unless_stalled({"type": "http.response.body", "body": body, "more_body": True})
            await unless_stalled({"type": "http.response.body"})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _read(service: Service, document: Document) -> bytes:
    if document.has_holes:
        return (await service.threads.call(document.read)).encode()
    return document.read(service.runtime.store).encode()
