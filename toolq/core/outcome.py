"""What one run of a tool comes to."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple


class Effect(StrEnum):
    """What a run that failed did to the outside world."""

    NONE = "none"
    """Surely nothing: the tool said so, or it never ran."""
    UNKNOWN = "unknown"
    DONE = "done"
    """The tool ran to its end, and only its result is of no use."""


@dataclass(frozen=True, slots=True)
class Success:
    value: Any
    """Plain JSON data: dicts, lists, strings, finite numbers, booleans and None."""
    text: str | None = None
    """What the model is told, where that is more than the value."""


@dataclass(frozen=True, slots=True)
class Failure:
    code: str
    """A `Code`, or a tool's own."""
    message: str
    retry: bool = False
    """Whether another attempt is worth making, where the tool's policy allows one."""
    effect: Effect = Effect.NONE

    @property
    def error(self) -> dict[str, str]:
        """As it is stored and shown."""
        return {"code": self.code, "message": self.message}


Outcome = Success | Failure


@dataclass(frozen=True, slots=True)
class NeedsApproval:
    reason: str


@dataclass(frozen=True, slots=True)
class Deferral:
    """The work goes on elsewhere, and a callback will bring its outcome."""


Verdict = Success | Failure | NeedsApproval | Deferral
"""What a worker can report. Only a check needs approval, and its `Success` lets the call go on."""


class Progress(NamedTuple):
    message: str
    fraction: float | None
