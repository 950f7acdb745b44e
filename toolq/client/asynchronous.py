"""The client for asyncio. `Client` runs these same methods without an event loop."""

from typing import ClassVar, Self

from toolq.client.connection import Connection
from toolq.client.operations.calls import CallOperations
from toolq.client.operations.catalog import CatalogOperations
from toolq.client.operations.conversations import ConversationOperations
from toolq.client.operations.jobs import JobOperations
from toolq.client.operations.reports import ReportOperations
from toolq.client.operations.schedules import ScheduleOperations
from toolq.client.transport import AsyncTransport, Transport


class AsyncClient(
    JobOperations,
    CallOperations,
    ConversationOperations,
    ScheduleOperations,
    CatalogOperations,
    ReportOperations,
):
    """A client of toolq's API, for asyncio.

    Args:
        url: The orchestrator's address. By default TOOLQ_URL, or else http://127.0.0.1:8000.
        api_key: By default TOOLQ_API_KEY.
        retry_seconds: How long a request is tried again while the orchestrator is away.
    """

    _transport: ClassVar[type[Transport]] = AsyncTransport

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._api = Connection(self._transport, url, api_key, retry_seconds)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. Jobs go on."""
        await self._api.transport.close()
