import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolq import ToolError
from toolq.workers.examples import calculate


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("2 + 3 * 4", 14),
        ("0.1 + 0.2", 0.3),
        ("2**100", 1267650600228229401496703205376),
        ("2^3 + 1", 9),
        (" 6 × 7\n − 4 ÷ 2 ", 40),
        ("round(pi, ndigits=2)", 3.14),
        ("max(sqrt(16), factorial(3)) % 4", 2),
        ("5000000**2", 25 * 10**12),
        ("1.0000001**10000000 // 1", 2),
    ],
)
def test_arithmetic_is_worked_out(expression, result):
    assert calculate(expression)["result"] == result


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("9**9**9", "too large"),
        ("pow(-9, 9**9)", "too large"),
        ("10**999 * 10**999", "too large"),
        ("factorial(10**9)", "too large"),
        ("round(1, -10**9)", "too large"),
        ("1e308 * 10", "too large"),
        ("1e999", "too large"),
        ("1 << 10**9", "Cannot work"),
        ("'a' * 10**9", "only real numbers"),
        ("(-8) ** 0.5", "only real numbers"),
        ("sqrt", "only real numbers"),
        ("1/0", "divides by zero"),
        ("1,000 + 1", "thousands separators"),
        ("pi.real", "Cannot work"),
        ("pi.conjugate()", "Cannot work"),
        ("cube(3)", "sqrt"),
        ("x = 1", "Cannot work"),
        ("1; 2", "Cannot work"),
        ("", "Cannot work"),
        ("-" * 499 + "1", "nested too deeply"),
        ("1+" * 300 + "1", "longer than 500"),
    ],
)
def test_what_is_too_large_or_no_arithmetic_is_refused_with_a_reason(expression, reason):
    with pytest.raises(ToolError, match=reason):
        calculate(expression)


PIECES = [*"09.e+-*/%^(),j' \0\ud800", "**", "999", "factorial(", "round(", "log(", "min(", "pi", "None"]


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_a_number_or_a_tool_error(expression):
    try:
        result = calculate(expression)["result"]
    except ToolError as error:
        assert not error.retry
    else:
        assert isinstance(json.loads(json.dumps(result, allow_nan=False)), int | float)
