"""Finds the live workers that cannot get this orchestrator's calls, because they do not reach its broker.

Addresses cannot tell, since one server has many names. So each worker signs in on its own broker.
"""

import logging
import time

from toolq.broker.publishers import Broker, BrokerUnavailable
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.fleet.process import Process

log = logging.getLogger("toolq.sweeper")

_ELSEWHERE = "another broker"


class RollCall:
    def __init__(self, broker: Broker, lease: float) -> None:
        self._broker, self._lease = broker, lease
        self._absent_since: dict[str, float] = {}
        self._next_at = 0.0

    def take_if_due(self, store: Store, everyone: list[Process]) -> None:
        if (here := self._broker.name) and time.monotonic() >= self._next_at:
            workers = [each for each in everyone if each.alive and each.broker in (here, _ELSEWHERE)]
            try:
                self._take(store, workers, here)
            except BrokerUnavailable:
                self._absent_since = {}
            self._next_at = time.monotonic() + self._lease / 2

    def _take(self, store: Store, workers: list[Process], here: str) -> None:
        now = time.monotonic()
        absent = self._broker.absent([worker.id for worker in workers]) if workers else []
        self._absent_since = {each: self._absent_since.get(each, now) for each in absent}
        for worker in workers:
            since = self._absent_since.get(worker.id)
            if since is None and worker.broker == _ELSEWHERE:
                store.run(registry.set_broker, worker.id, here)
            # A Redis that has restarted is empty, so a worker has a lease in which to sign in again.
            elif since is not None and worker.broker == here and now - since >= self._lease:
                store.run(registry.set_broker, worker.id, _ELSEWHERE)
                log.error(
                    "The worker %s does not reach this orchestrator's broker, so it gets no calls. "
                    "Give every process the same TOOLQ_BROKER_URL.",
                    worker.id,
                )
