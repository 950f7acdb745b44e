"""Usage counts the tokens that were written to a provider's cache, and those that were estimated."""

import sqlalchemy as sa

from toolq.migrations.v0003 import changes

_COUNTS = ("cache_write_tokens", "estimated_tokens")


def expand() -> None:
    changes.add_columns(
        "toolq_usage",
        *(sa.Column(name, sa.BigInteger(), nullable=False, server_default="0") for name in _COUNTS),
    )


def contract() -> None:
    """Nothing is replaced."""
