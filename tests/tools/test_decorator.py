import asyncio
import inspect
import subprocess
import sys
from dataclasses import fields

import pytest

from toolq import ToolContext, tool
from toolq.core.definition import Policy
from toolq.tools.decorator import ToolOptions
from toolq.tools.options import POLICY_RULES, policy_from


def refund(order_id: str, ctx: ToolContext) -> str:
    """Refund an order."""
    return f"{order_id} for {ctx.user}"


def test_a_tool_is_still_the_function_that_it_was():
    marked = tool(timeout=5)(refund)
    assert marked("A1", ToolContext(user="ada")) == "A1 for ada"
    assert (marked.__name__, marked.__doc__) == ("refund", "Refund an order.")
    assert inspect.signature(marked) == inspect.signature(refund)


def test_an_async_tool_is_still_a_coroutine_function():
    @tool
    async def double(number: int) -> int:
        return number * 2

    assert inspect.iscoroutinefunction(double)
    assert asyncio.run(double(2)) == 4


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"timeout": -1}, "seconds above 0"),
        ({"timeout": None}, "seconds above 0"),
        ({"timeout": float("nan")}, "seconds above 0"),
        ({"retries": True}, "whole number"),
        ({"max_concurrency": 0}, "1 or more"),
        ({"approval": "no"}, "boolean"),
        ({"rate_limit": "10/day"}, '"10/s"'),
        ({"rate_limit": "0/s"}, '"10/s"'),
        ({"once_per": "order_id"}, '["order_id"]'),
        ({"once_ttl": 60}, "once_per"),
        ({"aproval": True}, "Did you mean 'approval'?"),
        ({"name": "refund order"}, "ASCII letters"),
        ({"parameters": "{}"}, "dict"),
    ],
)
def test_a_bad_option_names_the_tool_and_the_fix(options, fix):
    with pytest.raises(ValueError, match="tool 'refund") as raised:
        tool(refund, **options)
    assert fix in str(raised.value)


def test_caching_an_effect_warns_at_the_tools_line():
    with pytest.warns(UserWarning, match="Remove cache_ttl") as caught:
        tool(cache_ttl=60, at_most_once=True)(refund)
    assert caught[0].filename == __file__


def test_a_name_in_address_of_the_function_is_explained():
    with pytest.raises(ValueError, match="name="):
        tool("refund")


@pytest.mark.parametrize(("typed", "kept"), [("10/s", "10/s"), ("5 / Minute", "5/m"), ("010/hour", "10/h")])
def test_rates_are_normalised(typed, kept):
    assert policy_from({"rate_limit": typed}).rate_limit == kept


def test_every_option_of_a_policy_is_typed_and_checked():
    options = {option.name for option in fields(Policy)} - {
        "idempotent",
        "once_by",
        "has_validators",
        "former_effects",
        "converts_capped",
        "takes_files",
        "cache_by_metadata",
    }
    assert options == POLICY_RULES.keys() | {"check", "verify"}  # functions, which no MCP file can give
    assert options == ToolOptions.__annotations__.keys() - {"name", "description", "parameters"}


def test_declaring_tools_imports_no_library_and_loading_them_no_mcp():
    code = (
        "import sys; from toolq import tool; assert 'pydantic' not in sys.modules;"
        "import toolq.workers.sources.loading; assert 'mcp' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
