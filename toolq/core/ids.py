"""Ids that sort by age, which keeps lists in order and new index entries together."""

import os
import time


def new_id(kind: str) -> str:
    return f"{kind}_{time.time_ns() // 1000:014x}{os.urandom(7).hex()}"


def id_prefix(kind: str, at: float) -> str:
    """Return the prefix of the ids that are made at this time."""
    return f"{kind}_{min(max(0, round(at * 1_000_000)), 16**14 - 1):014x}"
