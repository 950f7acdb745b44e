"""Conversations as they are sent, kept between steps so that a long one is not read and encoded again.

A stored history only grows, so a copy is never wrong, only short.
"""

import threading
from contextlib import suppress
from typing import Any

from cachetools import LRUCache

from toolq.orchestrator.providers.types import Provider
from toolq.store.engine.rows import Job

_CAPACITY_BYTES = 32 * 1024 * 1024
_ENTRY_BYTES = 200
_BYTES_PER_TOKEN = 4
_MEDIA_TOKENS = 1000


class History:
    def __init__(self, provider: Provider, model: str) -> None:
        self._provider, self._model = provider, model
        self.encoded: list[bytes] = []
        self.call_ids: set[str] = set()
        self.size = 0
        self._roles: list[str] = []
        self._tokens: list[int] = []

    def add(self, position: int, message: dict[str, Any], raw: dict[str, Any] | None) -> None:
        """Passes over a message that it has, or that would leave a gap."""
        if position != len(self.encoded):
            return
        encoded = self._provider.encode(message, raw, self._model)
        self.call_ids.update(call["id"] for call in message.get("tool_calls", ()))
        self.size += len(encoded) + _ENTRY_BYTES
        self._roles.append(message["role"])
        self._tokens.append(_estimate(message, encoded))
        self.encoded.append(encoded)

    def within(self, job: Job, budget: int | None) -> list[bytes]:
        """The messages for a request: all of them, or all but the fewest old turns that the budget needs.

        A turn runs from one user's message to the next, so no call is parted from its result. System
        messages and the job's own turn always stay.
        """
        end = job.message_count
        if budget is None:
            return self.encoded[:end]
        excess, cut = sum(self._tokens[:end]) - budget, 0
        while cut < job.turn_start and (excess > 0 or (cut and self._roles[cut] != "user")):
            excess -= 0 if self._instructs(cut) else self._tokens[cut]
            cut += 1
        return [self.encoded[at] for at in range(cut) if self._instructs(at)] + self.encoded[cut:end]

    def _instructs(self, position: int) -> bool:
        return self._roles[position] in ("system", "developer")


def tokens_in(size: int) -> int:
    return size // _BYTES_PER_TOKEN


def _estimate(message: dict[str, Any], encoded: bytes) -> int:
    """There is no tokenizer that fits every model, so this goes by size."""
    if not isinstance(parts := message.get("content"), list):
        return tokens_in(len(encoded))
    return sum(
        tokens_in(len(str(p["text"]).encode(errors="replace"))) if "text" in p else _MEDIA_TOKENS
        for p in parts
    )


class Histories:
    """Those used last, up to a total size."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._kept: LRUCache[str, tuple[str, History]] = LRUCache(_CAPACITY_BYTES, _size_of)
        self._lock = threading.Lock()

    def of(self, job: Job) -> History:
        with self._lock:
            model, history = self._kept.get(job.conversation_key, (None, None))
        return history if history and model == job.model else History(self._provider, job.model)

    def keep(self, job: Job, history: History) -> None:
        self.forget(job.conversation_key)
        with self._lock, suppress(ValueError):  # one that is larger than the whole cache is not kept
            self._kept[job.conversation_key] = job.model, history

    def forget(self, conversation_key: str) -> None:
        with self._lock:
            self._kept.pop(conversation_key, None)


def _size_of(kept: tuple[str, History]) -> int:
    return kept[1].size + 4 * _ENTRY_BYTES
