"""What one run of a tool comes to."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from toolq.core.files import OwnedFile


class Stage(StrEnum):
    """Which of a tool's functions a worker runs."""

    CHECK = "check"
    RUN = "run"
    VERIFY = "verify"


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
    capped: list[tuple[Any, str | None]] | None = None
    """From a check: for each cap, the values that choose its sum, and the call's amount."""
    signature: str | None = None
    """From a check: the call's signature with its `once_per` values as their validators gave them."""
    files: dict[str, int] | None = None
    """The sizes of the files in it, by their ids. A value that only looks like a file is not among them."""
    unstored: tuple[OwnedFile, ...] = field(default=(), repr=False)
    """Those files, on their way from the tool to the store."""


@dataclass(frozen=True, slots=True)
class Failure:
    code: str
    """A `Code`, or a tool's own."""
    message: str
    retry: bool = False
    """Whether another attempt is worth making, where the tool's policy allows one."""
    effect: Effect = Effect.NONE
    own_retry: bool = False
    """Whether a Celery task asked for the retry itself, which says that a repeat is safe."""
    detail: str | None = None
    """An exception's redacted text. The attempt keeps it in place of `message`, and no model reads it."""

    @property
    def error(self) -> dict[str, str]:
        """As it is stored and shown."""
        return {"code": self.code, "message": self.message}


Outcome = Success | Failure


@dataclass(frozen=True, slots=True)
class NeedsApproval:
    reason: str
    value: Any = None
    """The value that names the call's effect, as in a check's `Success`."""
    role: str | None = None
    approvals: int = 1
    capped: list[tuple[Any, str | None]] | None = None
    signature: str | None = None


@dataclass(frozen=True, slots=True)
class Deferral:
    """The work goes on elsewhere, and a callback will bring its outcome."""


Verdict = Success | Failure | NeedsApproval | Deferral
"""What a worker can report. Only a check needs approval. A check's `Success` lets the call go on, and holds
the value that names the call's effect where the worker had to work that out."""


class Progress(NamedTuple):
    message: str
    fraction: float | None
