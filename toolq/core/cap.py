"""A bound on what a tool's calls may add up to without a person's approval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import ROUND_UP, Context, Decimal
from typing import Any, NamedTuple, Self

USER = "ctx.user"
EXACT = Context(prec=80)
"""Amounts are bounded in size and in places, so their sums are exact at this precision."""
LARGEST = Decimal("1e30")
"""A larger amount counts as this one, which no limit is above."""
_SMALLEST = Decimal("1e-18")


class SumName(NamedTuple):
    of: str | None
    per: tuple[str, ...]
    within: float


@dataclass(frozen=True, slots=True)
class Cap:
    """A call that would take the sum past `limit` awaits approval.

    Args:
        limit: The largest sum that needs no approval.
        of: The parameter that is summed. With none, each call counts as 1.
        per: The parameters for whose values there is a sum each. `"ctx.user"` stands for the job's user.
        within: The length of the sliding window, in seconds.
        role: The role that the approver must have.
    """

    limit: int | float | Decimal
    of: str | None = None
    per: Sequence[str] = ()
    within: float = 86400
    role: str | None = None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "limit": Decimal(stored["limit"])})

    def to_stored(self) -> dict[str, Any]:
        limit, per = f"{Decimal(str(self.limit)).normalize(EXACT):f}", sorted(set(self.per))
        return {"limit": limit, "of": self.of, "per": per, "within": self.within, "role": self.role}

    @property
    def parameters(self) -> list[str]:
        return [name for name in (self.of, *self.per) if name not in (None, USER) and name]

    @property
    def sum_name(self) -> SumName:
        """Caps that differ only in their limit or role bound the same sum."""
        return SumName(self.of, tuple(self.per), self.within)


def size_of(amount: Any) -> Decimal | None:
    """Return how much an amount counts towards a cap, or None if it is not a number."""
    try:
        size = Decimal(str(amount)).copy_abs()
        return min(size, LARGEST).quantize(_SMALLEST, ROUND_UP, EXACT).normalize(EXACT)
    except ArithmeticError:
        return None


def as_cap(given: Any) -> Cap | None:
    """Return the cap, or None if it is not valid. An MCP file gives a cap as an object."""
    if isinstance(given, Mapping) and {"limit"} <= given.keys() <= {field.name for field in fields(Cap)}:
        given = Cap(**given)
    if not isinstance(given, Cap):
        return None
    is_sound = (
        type(given.limit) in (int, float, Decimal)
        and size_of(given.limit) == Decimal(str(given.limit))
        and type(given.within) in (int, float)
        and 0 < given.within < 1e10
        and isinstance(given.per, list | tuple)
        and all(isinstance(name, str) for name in given.per)
        and all(name is None or (isinstance(name, str) and name.strip()) for name in (given.of, given.role))
    )
    return given if is_sound else None
