"""The demo's tools: three of the examples, and one that is there to show a retry. None uses the network."""

from toolq import ToolContext, ToolError, tool
from toolq.workers.examples import calculate, calculate_portfolio_value, get_stock_price

__all__ = ["calculate", "calculate_portfolio_value", "get_euro_rate", "get_stock_price"]


@tool(timeout=5, read_only=True, backoff=0.5)
def get_euro_rate(ctx: ToolContext) -> dict[str, str]:
    """Give a sample rate of euros to the US dollar. Its first attempt fails on purpose, to show a retry."""
    if ctx.attempt == 1:
        raise ToolError("This demo tool fails once on purpose, to show a retry.", retry=True)
    return {"euros_per_dollar": "0.92", "note": "A sample rate, not market data."}
