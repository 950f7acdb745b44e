"""Gives messages, steps, inputs and waits their own tables and columns. Its parts are in `migrations/v0003/`."""

from importlib import import_module

from toolq.migrations.v0003 import PARTS, changes

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    changes.use_transactions()
    parts = [import_module(f"toolq.migrations.v0003.{name}") for name in PARTS]
    for part in parts:
        part.expand()
        changes.commit()
    for part in parts:
        part.contract()
