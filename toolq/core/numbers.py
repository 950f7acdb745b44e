"""JSON numbers that a float may not hold exactly."""

import math
import re
import sys

EXACT_DIGITS = sys.float_info.dig
MAY_BE_INEXACT = re.compile(rf"[0-9.]{{{EXACT_DIGITS + 1}}}|[0-9][eE]-[0-9]{{3}}")
"""A JSON text with no match has only exact numbers."""


class Rounded(float):
    """A float that lost digits as it was read. It may no longer show that: 0.10000000000000000001 is 0.1."""


def read_float(text: str) -> float:
    number = float(text)
    is_tiny = abs(number) < sys.float_info.min
    if (len(text) > EXACT_DIGITS or is_tiny) and math.isfinite(number):
        digits = _count_digits(text)
        if digits > EXACT_DIGITS >= _count_digits(repr(number)) or (digits and is_tiny):
            return Rounded(number)
    return number


def may_be_inexact(number: float) -> bool:
    """A float that shows more digits than are exact may have been rounded by whoever read it first."""
    return isinstance(number, Rounded) or _count_digits(repr(number)) > EXACT_DIGITS


def _count_digits(text: str) -> int:
    return len(text.lower().partition("e")[0].replace(".", "").strip("-0"))
