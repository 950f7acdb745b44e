"""What is stored of the request that began a job at an OpenAI endpoint."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from toolq.store.jobs.responses import ResponseRequest

SHORTEST_PAUSE = 0.375
LONGEST_PAUSE = 8
SLACK_SECONDS = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Waiter:
    id: str
    request: str
    """A hash of all that is the same in each try: the body, the key and the SDK."""
    retry: int
    orchestrator: str
    left_at: float | None = None
    timed_out: bool = False

    @property
    def grace(self) -> float:
        """For how long after a timeout the next try is awaited. The SDKs pause 0.5 s, and then double."""
        return float(min(0.5 * 2 ** min(self.retry, 10), LONGEST_PAUSE) + SLACK_SECONDS)

    def to_stored(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class SdkTry:
    arrived: float
    """By this process's `time.monotonic()`."""
    since_first: float
    """At most how many seconds ago the first try was sent."""


@dataclass(frozen=True, slots=True)
class OpenAiOrigin:
    """What is stored with a job that a request to an OpenAI endpoint begins."""

    history_hash: str
    waiter: Waiter
    raws: Mapping[int, dict[str, Any]]
    """For some of its input's messages, by position: what only their model may be sent again."""
    response: ResponseRequest | None = None
    after_turn: int | None = None
    """The job may only come straight after the conversation's job of this turn, and follow-ups."""
    sdk_try: SdkTry | None = None
    """Unless an idempotency key tells its tries apart from other requests."""
