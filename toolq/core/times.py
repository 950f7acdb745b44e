"""Reading the times at which work is due. A `ValueError` here says how to write the value."""

from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any

LONGEST_CALL_WAIT = 366 * 86400


def seconds_of(text: Any) -> float:
    """Convert ISO 8601 to Unix time. A time with no offset is refused, since it could mean any zone."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError("must be a time with its offset, such as 2027-03-01T09:00:00+01:00")
    if not 1970 <= moment.year < 9000:
        raise ValueError("must be in a year from 1970 to 8999")
    return moment.timestamp()


def due_time(parameter: str | None, arguments: dict[str, Any], now: float) -> float | None:
    """Return when a call is due, from the parameter that `run_at` names. None means that it is due now."""
    value = arguments.get(parameter) if parameter else None
    if value is None:
        return None
    with suppress(TypeError, ValueError):
        value = datetime.combine(date.fromisoformat(value), time(), UTC).isoformat()
    try:
        due = seconds_of(value)
    except ValueError as error:
        raise ValueError(f"{parameter}: {error}.") from None
    if due > now + LONGEST_CALL_WAIT:
        raise ValueError(f"{parameter}: must be within a year of today, {iso_time(now)[:10]}.")
    return due


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
