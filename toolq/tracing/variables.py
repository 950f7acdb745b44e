"""OpenTelemetry's environment variables."""

import os


def variable(*names: str) -> str:
    """The first of these variables that has a value."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
