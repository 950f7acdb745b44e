"""Hears the notices of every process, over one Redis subscription."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel
from redis.backoff import NoBackoff

from toolq.broker.messages import Notice
from toolq.broker.publishers import Broker, RedisBroker, redis_client
from toolq.core import jsontext

log = logging.getLogger("toolq.broker")

_PING_INTERVAL = 3


class Notices:
    def __init__(self, broker: Broker) -> None:
        self._broker, self.origin = broker, broker.origin
        self._handlers: defaultdict[str, list[Callable[..., None]]] = defaultdict(list)
        self._loop = asyncio.get_running_loop()
        self._sender = ThreadPoolExecutor(1, "notices")
        self._unsent: list[Notice] = []
        self._sending = False
        self.connected = not broker.carries_notices
        broker.on_own_notices = lambda notices: self._loop.call_soon_threadsafe(self._dispatch, notices)

    @property
    def heard(self) -> bool:
        """Whether other processes' notices reach this one."""
        return self.connected and self._broker.carries_notices

    def on(self, kind: str, handler: Callable[..., None]) -> None:
        self._handlers[kind].append(handler)

    def announce(self, *notice: Any) -> None:
        """Send a notice that belongs to no transaction, without waiting for the broker."""
        self.announce_here(*notice)
        self.announce_elsewhere(*notice)

    def announce_here(self, *notice: Any) -> None:
        self._dispatch([notice])

    def announce_elsewhere(self, *notice: Any) -> None:
        self._unsent.append(notice)
        if not self._sending:
            self._send_next()

    async def listen(self) -> None:
        if not isinstance(broker := self._broker, RedisBroker):
            return
        options = {"socket_timeout": None, "retry": Retry(NoBackoff(), 0)}
        async with redis_client(broker.address, redis.asyncio.Redis, Sentinel, **options) as client:
            while True:
                try:
                    async with client.pubsub() as subscription:
                        async with asyncio.timeout(_PING_INTERVAL):
                            await subscription.subscribe(broker.channel)
                        await self._hear(subscription)
                except (redis.RedisError, OSError) as error:
                    if self.connected:
                        log.warning(
                            "Polling until the broker is back: %s", str(error) or "it does not answer"
                        )
                    self.connected = False
                    await asyncio.sleep(0.5)

    async def _hear(self, subscription: Any) -> None:
        """Raises `TimeoutError` if the server has frozen or vanished, which a subscriber is not told."""
        pinged = False
        while True:
            # The client may reconnect in either call, and its handshake has no time limit.
            async with asyncio.timeout(3 * _PING_INTERVAL):
                message = await subscription.get_message(timeout=_PING_INTERVAL)
                if message is None:
                    if pinged:
                        raise TimeoutError
                    await subscription.ping()
            if not self.connected:
                self._dispatch([("tools",)])  # one may have been missed
            pinged, self.connected = message is None, True
            if message and message["type"] == "message":
                try:
                    origin, notices = jsontext.loads(message["data"].decode())
                    if origin != self.origin:
                        self._dispatch(notices)
                except Exception:  # anyone who shares the server can publish, and must not end this process
                    log.warning("Dropped a notice that toolq did not write.")

    def _dispatch(self, notices: list[Notice]) -> None:
        for kind, *arguments in notices:
            for handler in self._handlers.get(kind, ()):
                handler(*arguments)

    def _send_next(self, _: object = None) -> None:
        notices, self._unsent = self._unsent, []
        self._sending = bool(notices)
        if notices:
            self._loop.run_in_executor(self._sender, self._broker.send, [], notices).add_done_callback(
                self._send_next
            )
