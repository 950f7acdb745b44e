"""What one loop's open steps cost it, in bytes and in streams, and which tenants may add to that."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable

from toolq.settings import Settings

# A tenant may hold this many times what is left free. Alone, it then leaves a tenth for others.
_HELD_PER_FREE = 9
_SMALL_REQUEST_BYTES = 32 * 1024
_READS_AT_ONCE = 4


class _Pool:
    def __init__(self, size: int) -> None:
        self.size, self.used = size, 0
        self.held: Counter[str] = Counter()

    def add(self, tenant: str, amount: int) -> None:
        self.used += amount
        self.held[tenant] += amount
        if not self.held[tenant]:
            del self.held[tenant]

    def has_room_for(self, tenant: str) -> bool:
        return self.held[tenant] < _HELD_PER_FREE * (self.size - self.used)


class Capacity:
    def __init__(self, settings: Settings, on_freed: Callable[[], None]) -> None:
        self.request_bytes = _Pool(settings.max_open_request_bytes)
        self.streams = _Pool(settings.max_streams)
        self.on_freed = on_freed
        self._waiting: dict[str, deque[tuple[Share, int, asyncio.Future[None]]]] = {}

    def full_tenants(self) -> list[str]:
        """The tenants whose jobs this loop leaves unclaimed for now, so that another loop may take them."""
        streaming = (tenant for tenant in self.streams.held if not self.streams.has_room_for(tenant))
        return [*self._waiting, *streaming]

    def has_room_for(self, tenant: str) -> bool:
        return tenant not in self._waiting and self.streams.has_room_for(tenant)

    async def wait_for_bytes(self, share: "Share", size: int) -> None:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(share.tenant, deque()).append((share, size, granted))
        self.admit_waiting()
        await granted

    def admit_waiting(self) -> None:
        """Admit each tenant's steps in order. A tenant that got room goes behind the others."""
        for tenant, waiting in list(self._waiting.items()):
            while waiting and self.request_bytes.has_room_for(tenant):
                share, size, granted = waiting.popleft()
                if not granted.cancelled():
                    share.hold(size)
                    granted.set_result(None)
                self._waiting[tenant] = self._waiting.pop(tenant)
            if not waiting:
                del self._waiting[tenant]


class Share:
    """One step's part of its loop's capacity."""

    def __init__(self, capacity: Capacity, tenant: str) -> None:
        self._capacity, self.tenant = capacity, tenant
        self._bytes = self._streams = 0

    async def reserve(self, size: int | None) -> None:
        """Wait for room for a request. None is for a history that has to be read before its size is known."""
        if size is None:
            size = self._capacity.request_bytes.size // _READS_AT_ONCE
        elif size <= _SMALL_REQUEST_BYTES:
            return
        await self._capacity.wait_for_bytes(self, size)

    def hold(self, size: int) -> None:
        self._capacity.request_bytes.add(self.tenant, size - self._bytes)
        self._bytes = size

    def resize(self, size: int) -> None:
        """Count the request at its real size. It never waits, so steps that hold bytes cannot deadlock."""
        self.hold(size)
        self._capacity.admit_waiting()
        self._capacity.on_freed()

    def count_streams(self, count: int) -> None:
        self._capacity.streams.add(self.tenant, count - self._streams)
        self._streams = count

    def release(self) -> None:
        self.count_streams(0)
        self.resize(0)
