import pytest

from toolq import ToolError
from toolq.workers.examples import search_products


def names(query, **filters):
    return [product["name"] for product in search_products(query, **filters)["products"]]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("noise cancelling wireless headphones", "Quillon Hush Wireless Headphones"),
        ("a SHOE for the runs", "Skarrow Trail Running Shoes"),
        ("cafe", "Pellam Café Espresso Machine"),
        ('tent" NOT (name:* -', "Skarrow Ridge Tent"),
    ],
)
def test_the_best_match_comes_first(query, best):
    assert names(query)[0] == best


def test_a_word_counts_for_more_in_a_name_than_in_a_description():
    assert ["Laptop" in name for name in names("laptop")] == [True, True, False, False, False]


def test_filters_apply_before_the_limit():
    assert names("laptop", category="outdoors", limit=1) == ["Skarrow Day Backpack"]
    assert names("headphones", max_price=59.99, limit=1) == ["Quillon Daily Wireless Headphones"]
    assert set(names("headphones")) - set(names("headphones", in_stock_only=True)) == {
        "Quillon Studio Wired Headphones"
    }


def test_no_match_is_an_empty_result_that_is_still_labelled_a_sample():
    result = search_products("submarine 潜水艦")
    assert (result["products"], result["total_matches"]) == ([], 0)
    assert "sample" in result["note"]


def test_a_query_without_words_is_refused():
    with pytest.raises(ToolError, match="no words"):
        search_products(" * ")
