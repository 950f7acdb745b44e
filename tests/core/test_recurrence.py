"""The times of a schedule."""

from datetime import datetime
from itertools import islice

import pytest

from toolq.core.recurrence import Recurrence
from toolq.core.times import iso_time

NIGHTLY = Recurrence("30 2 * * *", None, "Europe/Berlin", 0)


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2027-03-27T12:00Z", ["2027-03-28T01:00:00Z", "2027-03-29T00:30:00Z"]),
        ("2027-10-30T12:00Z", ["2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"]),
        ("2027-10-31T01:10Z", ["2027-11-01T01:30:00Z", "2027-11-02T01:30:00Z"]),
    ],
    ids=["skipped", "repeated", "from the second pass"],
)
def test_a_time_that_the_clocks_skip_or_repeat_fires_once(start, expected):
    assert [iso_time(each) for each in islice(NIGHTLY.after(at(start)), 2)] == expected


def test_the_latest_missed_firing_stands_for_the_others():
    first, now = at("2026-01-01T01:30Z"), at("2027-02-10T12:00:07Z")
    assert NIGHTLY.last_until(now, first) == at("2027-02-10T01:30Z")
    assert NIGHTLY.last_until(first + 5, first) == first
    assert Recurrence(None, 10, "UTC", first).last_until(now, first + 10) == now - 7
