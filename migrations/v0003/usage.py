"""Usage counts the tokens that were written to a provider's cache, and those that were estimated."""

import sqlalchemy as sa

from toolq.migrations.v0003 import changes

_COUNTS = ("cache_write_tokens", "estimated_tokens")


def expand() -> None:
    for table in ("toolq_jobs", "toolq_usage"):
        changes.add_columns(
            table, *(sa.Column(name, sa.BigInteger(), nullable=False, server_default="0") for name in _COUNTS)
        )


def contract() -> None:
    """Nothing is replaced."""
