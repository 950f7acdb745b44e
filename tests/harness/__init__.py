"""Real deployments for tests: private servers on loopback, and toolq's own commands as processes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tests.harness.processes import alive, free_port, unique, until
    from tests.harness.stack import Stack, error_codes, told

__all__ = ["Stack", "alive", "error_codes", "free_port", "told", "unique", "until"]


def __getattr__(name):
    # Every tool process imports this package, on its way to tools.py, and needs none of these.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "stack" if name in ("Stack", "error_codes", "told") else "processes"
    return getattr(import_module(f"tests.harness.{module}"), name)
