"""A tool that takes untrusted text, and bounds the work that it can cause."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from simpleeval import InvalidExpression, SimpleEval

from toolq import ToolError, tool

MAX_LENGTH = 500
MAX_DIGITS = 1000


def _checked(function: Callable[..., Any]) -> Callable[..., float]:
    """Each step must give a real number of bounded size, which keeps the next step cheap."""

    def step(*arguments: Any, **options: Any) -> float:
        value = function(*arguments, **options)
        if not isinstance(value, int | float):
            raise ValueError("only real numbers are allowed")
        if not (abs(value) < 10**MAX_DIGITS if isinstance(value, int) else math.isfinite(value)):
            raise OverflowError
        return value

    return step


# These three could take minutes to give a result, so they look at their arguments first.
def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _factorial(number: int) -> int:
    if number > MAX_DIGITS:
        raise OverflowError
    return math.factorial(number)


def _round(number: float, ndigits: int | None = None) -> float:
    if abs(ndigits or 0) > MAX_DIGITS:
        raise OverflowError
    return round(number, ndigits)


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan degrees radians floor ceil gcd"
FUNCTIONS = {name: getattr(math, name) for name in FROM_MATH.split()}
FUNCTIONS |= {"abs": abs, "min": min, "max": max, "pow": _power, "round": _round, "factorial": _factorial}
SYNTAX = (ast.Constant, ast.Name, ast.UnaryOp, ast.BinOp, ast.Call)
SPELLINGS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi"})


@tool(timeout=5, read_only=True, retries=0)
def calculate(expression: str) -> dict[str, Any]:
    """Work out an arithmetic expression. Whole numbers are exact, and others have about 15 digits.

    Args:
        expression: For example "(17.5 * 12) / sqrt(2)". It may use + - * / // % **, pi, e, and functions
            such as sqrt, log, sin, round, min, max and factorial. No units or thousands separators.
    """
    if len(expression) > MAX_LENGTH:
        raise ToolError(f"The expression is longer than {MAX_LENGTH} characters. Work it out in parts.")
    evaluator = SimpleEval(OPERATORS, FUNCTIONS, names={"pi": math.pi, "e": math.e})
    evaluator.nodes = {node: _checked(evaluator.nodes[node]) for node in SYNTAX} | {
        ast.keyword: evaluator.nodes[ast.keyword]
    }
    try:
        tree = ast.parse(" ".join(expression.translate(SPELLINGS).split()), mode="eval")
        result = evaluator.eval(expression, previously_parsed=tree.body)
    except ZeroDivisionError:
        raise ToolError("The expression divides by zero.") from None
    except OverflowError:
        raise ToolError(
            f"A number is too large. Whole numbers may have {MAX_DIGITS} digits, and others go up to 1e308."
        ) from None
    except RecursionError:
        raise ToolError("The expression is nested too deeply. Work it out in parts.") from None
    except (InvalidExpression, SyntaxError, TypeError, ValueError) as error:
        raise ToolError(
            f"Cannot work this out: {str(getattr(error, 'msg', error)).rstrip('.')}. "
            "Use numbers without units or thousands separators, + - * / // % **, pi, e "
            f"and the functions {', '.join(FUNCTIONS)}."
        ) from None
    if isinstance(result, float):
        result = float(f"{result:.15g}") if abs(result) < 1e15 else result  # so that 0.1 + 0.2 is 0.3
    return {"expression": expression, "result": result}
