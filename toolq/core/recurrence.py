"""The times at which a schedule fires."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

# Seconds. The last firing is sought in ever longer spans, so that a long outage costs no long search.
_SPANS = (60, 3600, 86400, 32 * 86400, math.inf)


@dataclass(frozen=True, slots=True)
class Recurrence:
    cron: str | None
    every: float | None
    timezone: str
    starts_at: float
    """The time from which `every` counts."""

    def after(self, moment: float) -> Iterator[float]:
        times: Iterator[float]
        if every := self.every:
            first = max(1, math.floor((moment - self.starts_at) / every))
            times = (self.starts_at + number * every for number in count(first))
        else:
            start = datetime.fromtimestamp(moment, ZoneInfo(self.timezone))
            times = (each.timestamp() for each in CronSim(self.cron or "", start))
        # In an hour that the clocks repeat, cronsim may begin with a time from that hour's first pass.
        return (each for each in times if each > moment)

    def last_until(self, now: float, first_missed: float) -> float:
        """Return the latest firing that has come. After an outage it replaces all that were missed."""
        for span in _SPANS:
            start = max(first_missed, now - span)
            come = list(takewhile(lambda each: each <= now, self.after(start)))
            if come or start == first_missed:
                break
        return come[-1] if come else first_missed
