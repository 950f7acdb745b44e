import pytest

from toolq import ToolError
from toolq.workers.examples import get_stock_price


def test_a_price_is_labelled_a_sample(call):
    quote = call("get_stock_price", symbol=" $aapl ").value
    assert (quote["symbol"], quote["price"]) == ("AAPL", "190.50")
    assert "sample" in quote["note"]


def test_an_unknown_symbol_gets_the_known_ones():
    with pytest.raises(ToolError, match=r"'APPLE'.*AAPL, AMZN"):
        get_stock_price("Apple")


def test_a_portfolio_takes_given_prices_before_sample_ones(call):
    holdings = [
        {"symbol": "aapl", "shares": 10},
        {"symbol": "OTHER", "shares": 3, "price": 0.1},
        {"symbol": "MSFT", "shares": 5, "price": 0},
    ]
    value = call("calculate_portfolio_value", holdings=holdings).value
    assert [(position["value"], position["price_source"]) for position in value["positions"]] == [
        ("1905.00", "sample"),
        ("0.3", "given"),
        ("0", "given"),
    ]
    assert value["total"] == "1905.30"


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        ([], "0.00"),
        ([(1, 1.005)], "1.01"),
        ([(0.5, 0.01)] * 4, "0.02"),
        ([(999999999999999, "999999999999999.01")], "999999999999998010000000000000.99"),
    ],
)
def test_a_total_is_exact_and_rounded_once(call, amounts, total):
    holdings = [{"symbol": "X", "shares": shares, "price": price} for shares, price in amounts]
    assert call("calculate_portfolio_value", holdings=holdings).value["total"] == total


def test_a_holding_without_any_price_fails_the_whole_portfolio(call):
    failure = call("calculate_portfolio_value", holdings=[{"symbol": "NOPE", "shares": 1}])
    assert failure.code == "unknown_symbol"
