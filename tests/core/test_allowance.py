import pytest

from toolq.core.allowance import Allowance, Amounts
from toolq.core.spec import JobSpec

LIMITS = JobSpec(max_steps=5, max_tool_calls=4, max_total_tokens=100, max_cost=1)
USED = Allowance(Amounts(steps=2, calls=1, tokens=40, nanodollars=4 * 10**8), Amounts())


@pytest.mark.parametrize(
    ("most", "too_much", "code"),
    [
        (Amounts(steps=2), Amounts(steps=3), "max_steps"),
        (Amounts(calls=3), Amounts(calls=4), "max_tool_calls"),
        (Amounts(tokens=59), Amounts(tokens=60), "token_budget"),
        (Amounts(nanodollars=6 * 10**8 - 1), Amounts(nanodollars=6 * 10**8), "cost_budget"),
    ],
)
def test_each_limit_is_met_exactly_and_a_renewal_starts_it_again(most, too_much, code):
    assert USED.after(most).exceeded(LIMITS) is None
    assert USED.after(too_much).exceeded(LIMITS).code == code
    assert USED.renew().after(too_much).exceeded(LIMITS) is None


def test_follow_ups_share_what_is_left_and_always_get_one_step():
    assert USED.split(LIMITS, 2) == JobSpec(max_steps=3, max_tool_calls=3, max_total_tokens=30, max_cost=0.3)
    nothing_left = USED.after(Amounts(9, 9, 999, 10**9)).split(LIMITS)
    assert nothing_left == JobSpec(max_steps=1, max_tool_calls=0, max_total_tokens=1, max_cost=1e-9)


def test_a_sub_agent_has_the_lower_of_its_own_budgets_and_what_is_left():
    child = JobSpec(max_steps=50, max_total_tokens=10)
    assert USED.bound(LIMITS, child) == JobSpec(max_steps=50, max_total_tokens=10, max_cost=0.6)
    assert USED.bound(JobSpec(), child) == child
