"""Model APIs, behind the one interface in `types`."""

from typing import TYPE_CHECKING

from toolq.orchestrator.providers.params import RESERVED_PARAMS

if TYPE_CHECKING:
    from toolq.orchestrator.providers.types import Provider
    from toolq.settings import Settings

__all__ = ["RESERVED_PARAMS", "open_provider"]


def open_provider(settings: "Settings") -> "Provider":
    """The provider that the settings name. It connects on first use, and belongs to that event loop."""
    # The SDK takes seconds to import.
    from toolq.orchestrator.providers.openai.client import SdkProvider

    return SdkProvider(settings)
