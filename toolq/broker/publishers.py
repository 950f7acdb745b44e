"""Sending calls and notices. A send that fails is only logged: it never fails what was committed."""

import logging
import math
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from toolq.broker.address import CLUSTER_REFUSAL, RedisAddress, broker_name
from toolq.broker.messages import Delivery, Notice, queues_of
from toolq.core import jsontext
from toolq.core.errors import SetupError
from toolq.greenlets import off_loop

log = logging.getLogger("toolq.broker")

_CLUSTER_ERROR = re.compile("cluster|crossslot|moved", re.IGNORECASE)
_REST_AFTER_FAILURE = 1.0
_SIGNED_IN = "tool.toolq.process."


class BrokerUnavailable(Exception):
    def __init__(self, cause: redis.RedisError) -> None:
        reason = str(cause)
        refused = isinstance(cause, redis.AuthenticationError | redis.exceptions.NoPermissionError)
        self.permanent = refused or any(
            sign in reason for sign in ("DB index", "CERTIFICATE", "WRONG_VERSION")
        )
        if isinstance(cause, redis.ResponseError) and _CLUSTER_ERROR.search(
            f"{type(cause).__name__} {cause}"
        ):
            self.permanent, reason = True, f"{CLUSTER_REFUSAL}."
        elif isinstance(cause, MasterNotFoundError):  # its text lists every option of every connection
            reason = "no Sentinel names a working master. Check their addresses and the master's name."
            if re.search("Authentication|NOAUTH", str(cause)):
                reason = "the Sentinels refuse the login. Give theirs with ?sentinel_password=."
        elif "unknown command" in reason:
            reason += " If it is a Sentinel, write redis+sentinel://HOST:PORT/MASTER/DB."
        elif "channel" in reason and refused:
            reason = f"{reason.rstrip('.')}. Allow them with: ACL SETUSER NAME allchannels"
        elif "CERTIFICATE" in reason:
            reason += " Name the server's authority with ?ssl_ca_certs=FILE."
        elif "reset by peer" in reason or "closed by server" in reason:
            reason += " If it speaks TLS, write rediss://."
        super().__init__(reason)


def redis_client(address: RedisAddress, client: Any, sentinel: Any, **options: Any) -> Any:
    """Takes redis-py's blocking classes or its asyncio ones. Each new connection asks the Sentinels."""
    options = {"socket_timeout": 1, "socket_connect_timeout": 1, "protocol": 2, **address.tls, **options}
    if not address.master:
        return client.from_url(address.urls()[0], **options)
    sentinels = sentinel(
        address.hosts, sentinel_kwargs=address.sentinel_options | {"retry": options["retry"]}
    )
    login = {"username": address.username, "password": address.password}
    return sentinels.master_for(
        address.master, db=address.database, ssl=bool(address.tls), **login, **options
    )


class Broker(ABC):
    carries_notices: bool
    """Without notices, a process sees other processes' changes only by polling."""
    name: str | None = None

    def __init__(self) -> None:
        self.origin = os.urandom(4).hex()
        self.on_own_notices: Callable[[list[Notice]], object] | None = None
        """Hears this process's notices directly, so that they need no working broker."""
        self._resting_until = 0.0

    def publish(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        if notices and self.on_own_notices:
            self.on_own_notices(notices)
        off_loop(self.send, deliveries, notices)

    def send(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        """Sends to other processes, without telling this one."""
        # A frozen broker costs each send its timeout, so after a failure few are tried.
        if time.monotonic() < self._resting_until:
            return
        try:
            self._send(deliveries, notices)
        except (redis.RedisError, OSError) as error:
            if not self._resting_until:
                log.warning("The broker is away. Calls will be sent when it is back: %s", error)
            self._resting_until = time.monotonic() + _REST_AFTER_FAILURE
        else:
            self._resting_until = 0.0

    @abstractmethod
    def _send(self, deliveries: list[Delivery], notices: list[Notice]) -> None: ...

    @abstractmethod
    def oldest(self, queue: str) -> float | None:
        """When the queue's next message was published, or None if it is empty. Raises `BrokerUnavailable`."""

    def check(self, *, thoroughly: bool = False) -> None:  # noqa: B027 (only a server needs one)
        """Raises `BrokerUnavailable`. A thorough check also writes, publishes and subscribes."""

    def sign_in(self, process_id: str, seconds: float) -> None:  # noqa: B027 (only a shared broker needs it)
        """Show for so many seconds that the process reaches this broker. Raises `BrokerUnavailable`."""

    def absent(self, process_ids: list[str]) -> list[str]:
        """Return the processes that are not signed in. Raises `BrokerUnavailable`."""
        return []


class RedisBroker(Broker):
    carries_notices = True

    def __init__(self, url: str) -> None:
        super().__init__()
        self.address, self.name = RedisAddress.parse(url), broker_name(url)
        # Channels, unlike keys, are shared by all of a server's databases.
        self.channel = f"toolq.notices.{self.address.database}"
        self._redis = redis_client(self.address, redis.Redis, Sentinel, retry=Retry(NoBackoff(), 0))
        self._refused = False

    def primary(self) -> RedisAddress:
        """Returns the server that the Sentinels name at this moment."""
        return replace(self.address, hosts=[self._redis.connection_pool.get_master_address()], master=None)

    def _send(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        by_queue: dict[str, list[str]] = {}
        last = {delivery.queue: delivery for delivery in deliveries}
        for delivery in deliveries:
            envelope = delivery._replace(is_followed=delivery is not last[delivery.queue]).envelope()
            by_queue.setdefault(delivery.queue, []).append(jsontext.dumps(envelope))
        pipeline = self._redis.pipeline(transaction=False)
        for queue, envelopes in by_queue.items():
            pipeline.lpush(queue, *envelopes)
        if notices:
            pipeline.publish(self.channel, jsontext.dumps([self.origin, notices]))
        # A refusal is no outage: a full Redis still carries notices.
        refusals = [reply for reply in pipeline.execute(raise_on_error=False) if isinstance(reply, Exception)]
        if refusals:
            if not self._refused:
                log.warning("The broker refused a message: %s", refusals[0])
            # After a failover, a new connection may reach the new primary.
            self._redis.connection_pool.disconnect(inuse_connections=False)
        self._refused = bool(refusals)

    def oldest(self, queue: str) -> float | None:
        try:
            head = self._redis.lindex(queue, -1)
        except redis.RedisError as error:
            raise BrokerUnavailable(error) from None
        try:
            return None if head is None else float(jsontext.loads(head.decode())["headers"]["published_at"])
        except (ValueError, LookupError, TypeError):
            return 0.0  # toolq did not send it, so it says nothing of which calls are lost

    def check(self, *, thoroughly: bool = False) -> None:
        try:
            self._redis.exists(*queues_of("toolq"))  # a cluster refuses two keys in one command
            if thoroughly:
                self._redis.delete("tool.toolq.check")  # no tool has this queue, and a replica refuses
                self._redis.publish(self.channel, jsontext.dumps([self.origin, []]))
                with self._redis.pubsub() as subscription:
                    subscription.subscribe(self.channel)
                    subscription.psubscribe(f"/{self.address.database}.toolq.pidbox")  # as Celery does
                    for _ in range(2):
                        subscription.get_message(timeout=1)
        except redis.RedisError as error:
            raise BrokerUnavailable(error) from None

    def sign_in(self, process_id: str, seconds: float) -> None:
        try:
            self._redis.set(_SIGNED_IN + process_id, 1, px=math.ceil(seconds * 1000))
        except redis.RedisError as error:
            self._redis.connection_pool.disconnect(inuse_connections=False)  # it may be a replica by now
            raise BrokerUnavailable(error) from None

    def absent(self, process_ids: list[str]) -> list[str]:
        self.sign_in(self.origin, 1)  # A server that refuses writes is no evidence against anyone.
        try:
            marks = self._redis.mget([_SIGNED_IN + each for each in process_ids])
        except redis.RedisError as error:
            raise BrokerUnavailable(error) from None
        return [each for each, mark in zip(process_ids, marks, strict=True) if mark is None]


class FilesystemBroker(Broker):
    """Kombu's filesystem transport, for a machine with no Redis."""

    carries_notices = False

    def __init__(self, url: str) -> None:
        super().__init__()
        self.name = broker_name(url)
        self._folder = Path(url.removeprefix("filesystem://"), "messages")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._signed_in = self._folder.with_name("processes")

    def _send(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        for delivery in deliveries:
            # Kombu writes a message in place, where a worker can take it half written.
            draft = self._folder / f"{time.time_ns()}_{os.urandom(4).hex()}"
            draft.write_text(jsontext.dumps(delivery.envelope()))
            draft.rename(f"{draft}.{delivery.queue}.msg")

    def oldest(self, queue: str) -> float | None:
        return 0.0 if any(self._folder.glob(f"*.{queue}.msg")) else None

    def sign_in(self, process_id: str, seconds: float) -> None:
        with suppress(OSError):  # a send says what is wrong with the folder
            self._signed_in.mkdir(exist_ok=True)
            (self._signed_in / process_id).touch()

    def absent(self, process_ids: list[str]) -> list[str]:
        return [each for each in process_ids if not (self._signed_in / each).exists()]


def refuse_wrong_broker(url: str) -> None:
    """Raises `SetupError` if Redis will never let this process in, but not if it is only away."""
    try:
        open_broker(url).check()
    except BrokerUnavailable as error:
        if error.permanent:
            raise SetupError(f"TOOLQ_BROKER_URL: the broker cannot be used: {error}") from None


def open_broker(url: str) -> Broker:
    return FilesystemBroker(url) if url.startswith("filesystem://") else RedisBroker(url)
