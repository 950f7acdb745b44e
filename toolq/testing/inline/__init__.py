"""`run_inline`: the orchestrator's own parts on a scratch store, with the caller's thread as the worker."""

from toolq.testing.inline.running import run_inline

__all__ = ["run_inline"]
