"""How much of its limits on steps, calls, tokens and money a job has left."""

from dataclasses import dataclass, replace
from operator import add, sub
from typing import NamedTuple

from toolq.core.codes import Code
from toolq.core.outcome import Failure
from toolq.core.spec import JobSpec
from toolq.core.usage import NANODOLLARS, in_dollars, to_nanodollars


class Amounts(NamedTuple):
    steps: int = 0
    calls: int = 0
    tokens: int = 0
    nanodollars: int = 0


@dataclass(frozen=True, slots=True)
class Allowance:
    """What a job has used, with its sub-agents. Each method takes the limits from a `JobSpec`."""

    total: Amounts
    before_renewal: Amounts
    """The part of the total that no longer counts."""

    @property
    def used(self) -> Amounts:
        return Amounts(*map(sub, self.total, self.before_renewal))

    def after(self, more: Amounts) -> "Allowance":
        return replace(self, total=Amounts(*map(add, self.total, more)))

    def renew(self) -> "Allowance":
        """Start the count again, as a retry does."""
        return Allowance(self.total, self.total)

    def exceeded(self, limits: JobSpec) -> Failure | None:
        """Returns why the job cannot take another step, if it cannot."""
        used = self.used
        if used.calls > limits.max_tool_calls:
            message = f"The job would go past its `max_tool_calls` ({limits.max_tool_calls})."
            return Failure(Code.MAX_TOOL_CALLS, message)
        if used.steps >= limits.max_steps:
            message = f"The job reached its `max_steps` ({limits.max_steps}) with no answer."
            return Failure(Code.MAX_STEPS, message)
        return self.overspent(limits)

    def overspent(self, limits: JobSpec) -> Failure | None:
        """Check as `exceeded` does, but only tokens and money, which sub-agents spend too."""
        used = self.used
        if (tokens := limits.max_total_tokens) and used.tokens >= tokens:
            message = f"The job used {used.tokens} tokens of its `max_total_tokens` ({tokens})."
            return Failure(Code.TOKEN_BUDGET, message)
        if limits.max_cost is not None and used.nanodollars >= (money := to_nanodollars(limits.max_cost)):
            message = (
                f"The job cost {in_dollars(used.nanodollars)}, and its `max_cost` is {in_dollars(money)}."
            )
            return Failure(Code.COST_BUDGET, message)
        return None

    def split(self, limits: JobSpec, parts: int = 1) -> JobSpec:
        """Return the limits for each of `parts` jobs that carry on this one's work.

        Each gets all the steps and calls that are left, and an equal share of the tokens and the money.
        There is always enough for one step.
        """
        used, tokens, dollars = self.used, limits.max_total_tokens, limits.max_cost
        if tokens is not None:
            tokens = max(1, (tokens - used.tokens) // parts)
        if dollars is not None:
            dollars = max(1, (to_nanodollars(dollars) - used.nanodollars) // parts) / NANODOLLARS
        return replace(
            limits,
            max_steps=max(1, limits.max_steps - used.steps),
            max_tool_calls=max(0, limits.max_tool_calls - used.calls),
            max_total_tokens=tokens,
            max_cost=dollars,
        )

    def bound(self, limits: JobSpec, child: JobSpec) -> JobSpec:
        """Return a sub-agent's own limits, with no more tokens or money than this job has left."""
        left = self.split(limits)
        return replace(
            child,
            max_total_tokens=min(filter(None, (left.max_total_tokens, child.max_total_tokens)), default=None),
            max_cost=min(filter(None, (left.max_cost, child.max_cost)), default=None),
        )
