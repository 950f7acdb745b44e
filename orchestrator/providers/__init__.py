"""Model APIs, behind the one interface in `types`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolq.orchestrator.providers.models_file import ProviderEntry
    from toolq.orchestrator.providers.types import Provider
    from toolq.settings import Settings


def open_provider(
    settings: "Settings", name: str | None = None, entry: "ProviderEntry | None" = None
) -> "Provider":
    """The default provider, or this one. It connects on first use, and belongs to that event loop."""
    # A process that only serves the API never needs aiohttp.
    from toolq.orchestrator.providers.openai.client import OpenAiProvider

    return OpenAiProvider(settings, name, entry)
