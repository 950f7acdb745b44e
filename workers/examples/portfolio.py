"""A tool with nested arguments, which arrive as Pydantic models, and exact decimal arithmetic."""

from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from toolq import tool
from toolq.workers.examples.stocks import get_stock_price

Amount = Annotated[Decimal, Field(ge=0, le=10**15, decimal_places=20)]


class Holding(BaseModel):
    # A misspelt "price" must not pass for a missing one.
    model_config = ConfigDict(extra="forbid")

    symbol: str = Field(min_length=1, max_length=20, description='The ticker symbol, such as "AAPL".')
    shares: Amount = Field(description="How many shares. Fractions are allowed.")
    price: Amount | None = Field(None, description="US dollars a share. By default, the sample price.")


@tool(timeout=5, read_only=True)
def calculate_portfolio_value(holdings: Annotated[list[Holding], Field(max_length=1000)]) -> dict[str, Any]:
    """Add up the value of a stock portfolio exactly, in US dollars.

    Args:
        holdings: The positions. One without a price gets a sample price, which is not market data.
    """
    with localcontext(prec=100):  # enough that no product or sum of amounts is rounded
        positions = [_position(holding) for holding in holdings]
        total = sum((position["value"] for position in positions), Decimal(0))
        return {
            "positions": positions,
            "total": total.quantize(Decimal("0.01"), ROUND_HALF_UP),
            "currency": "USD",
            "note": "Sample prices are not market data. Only the total is rounded, to cents.",
        }


def _position(holding: Holding) -> dict[str, Any]:
    # A tool is still a plain function, so one can call another.
    price = get_stock_price(holding.symbol)["price"] if holding.price is None else holding.price
    return {
        "symbol": holding.symbol.strip().upper(),
        "shares": holding.shares,
        "price": price,
        "price_source": "sample" if holding.price is None else "given",
        "value": holding.shares * price,
    }
