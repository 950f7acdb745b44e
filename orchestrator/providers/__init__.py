"""Model APIs, behind the one interface in `types`."""

from typing import TYPE_CHECKING

from toolq.core.errors import SetupError

if TYPE_CHECKING:
    from toolq.orchestrator.providers.models_file import ProviderEntry
    from toolq.orchestrator.providers.types import Provider
    from toolq.settings import Settings


def open_provider(
    settings: "Settings", name: str | None = None, entry: "ProviderEntry | None" = None
) -> "Provider":
    """The default provider, or this one. It connects on first use, and belongs to that event loop."""
    # The libraries are large, so a process imports only those of the providers that it has.
    from toolq.orchestrator.providers.endpoint import Endpoint

    endpoint = Endpoint.of(settings, name, entry)
    try:
        if endpoint.api in ("chat", "responses"):
            from toolq.orchestrator.providers.openai.client import OpenAiProvider

            return OpenAiProvider(settings, endpoint)
        try:
            from toolq.orchestrator.providers.adapter.client import AdaptedProvider

            return AdaptedProvider(settings, endpoint)
        except ImportError as error:
            command = f"pip install 'toolq[{endpoint.api}]'"
            raise SetupError(f"The {endpoint.api} API needs more packages. Run: {command}") from error
    except OSError as error:
        raise SetupError(f"SSL_CERT_FILE or SSL_CERT_DIR names no certificates: {error}") from None
