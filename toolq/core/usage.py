"""What models' replies used and cost. Money is whole nanodollars, so that sums are exact."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from operator import add, attrgetter, sub
from typing import Any

NANODOLLARS = 10**9
"""In a dollar."""


def to_nanodollars(dollars: Decimal | float) -> int:
    return round(Decimal(str(dollars)) * NANODOLLARS)


def in_dollars(nanodollars: int) -> str:
    return f"${Decimal(nanodollars).scaleb(-9).normalize():f}"


@dataclass(frozen=True, slots=True)
class Usage:
    """Each field is a count that adds up. Rows store them as a list, so a new one goes last."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Of the input."""
    reasoning_tokens: int = 0
    """Of the output."""
    priced_tokens: int = 0
    """Those whose price was known."""
    nanodollars: int = 0
    """What those cost."""
    cache_write_tokens: int = 0
    """Of the input."""
    estimated_tokens: int = 0
    """Those that toolq guessed, because the provider gave no count."""

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "Usage":
        return cls(*(int(record[name]) for name in COUNTS))

    def to_columns(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in COUNTS}

    def to_list(self) -> list[int]:
        return list(_counts_of(self))

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, self.to_list(), other.to_list()))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, self.to_list(), other.to_list()))

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """In dollars, for showing. None unless there are tokens, and all of them had a price."""
        return self.nanodollars / NANODOLLARS if 0 < self.priced_tokens == self.total_tokens else None


COUNTS = tuple(Usage.__dataclass_fields__)
_counts_of = attrgetter(*COUNTS)


@dataclass(frozen=True, slots=True)
class Payment:
    """One reply that was paid for."""

    claim: int
    model: str
    usage: Usage
    seconds: float = 0
    summary: int = 0
    """Which of the claim's summaries it is, or 0 for the reply to its step."""
