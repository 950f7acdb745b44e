"""What the project under test has set up in this process."""

import sys


def uses_django() -> bool:
    """It imports nothing, since most projects have no Django."""
    return "django.conf" in sys.modules and bool(sys.modules["django.conf"].settings.configured)
