"""Test your tools with a model that says what you script."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolq.testing.inline import run_inline
    from toolq.testing.model import ScriptedModel
    from toolq.testing.stack import Stack
    from toolq.testing.turns import RESULTS, Disconnect, HttpError, Turn, call, delegate

__all__ = [
    "RESULTS",
    "Disconnect",
    "HttpError",
    "ScriptedModel",
    "Stack",
    "Turn",
    "call",
    "delegate",
    "run_inline",
]


def __getattr__(name: str) -> Any:
    # pytest imports this package for its plugin, in projects that never use it too.
    if name not in __all__:
        raise AttributeError(f"module 'toolq.testing' has no attribute {name!r}")
    module = {"ScriptedModel": "model", "Stack": "stack", "run_inline": "inline"}.get(name, "turns")
    return getattr(import_module(f"toolq.testing.{module}"), name)
