"""Where a provider is, and what it is sent to prove who asks."""

import math
import os
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from toolq.core.errors import SetupError
from toolq.core.message import Message
from toolq.orchestrator.providers.failures import presentable, unusable
from toolq.orchestrator.providers.models_file import ProviderEntry
from toolq.orchestrator.providers.types import ModelFailure, Reply
from toolq.settings import OPENAI_URL, OTHER_APIS, Settings, api_at, check_web_address


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str | None
    """Its name in the models file, or None for the default provider."""
    api: str
    url: str = field(repr=False)
    """It is empty for Bedrock's own address, which depends on the region."""
    key: str = field(repr=False)
    seconds: float
    is_default: bool
    """Whether it is the default provider, or another name for it."""

    @classmethod
    def of(cls, settings: Settings, name: str | None = None, entry: ProviderEntry | None = None) -> Self:
        """The default provider, unless it is given one of the models file."""
        api, url = address_of(settings, entry)
        key, variable = "", entry.api_key_env if entry else None
        if variable:
            if not (key := os.environ.get(variable, "").strip()):
                raise SetupError(
                    f"TOOLQ_MODELS_FILE: providers.{name}.api_key_env: {variable} is not set. "
                    "Set it to the provider's key, or leave the line out for a server that needs none."
                )
        elif other := OTHER_APIS.get(api):
            variable = next(filter(os.environ.get, other.key_variables), other.key_variables[0])
            key = os.environ.get(variable, "").strip()
            if not key and url and url == other.url:
                raise SetupError(f"{variable} is not set. Set it to your key for the {api} API.")
        elif entry is None and settings.openai_api_key:
            variable, key = "OPENAI_API_KEY", settings.openai_api_key.get_secret_value()
        seconds = min((entry and entry.timeout) or math.inf, settings.model_timeout)
        is_default = url.rstrip("/") == address_of(settings, None)[1].rstrip("/")
        return cls(name, api, url, header_text(variable or "", key), seconds, is_default)

    @property
    def origin(self) -> str:
        url = urlsplit(self.url)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}" if self.url else self.api

    def state_of(self, message: Message) -> dict[str, Any] | None:
        """Two providers may serve one model, and neither can read the other's encrypted reasoning."""
        state = message.state
        writers = (self.name, None) if self.is_default else (self.name,)
        return state if state and state.get("provider") in writers else None

    def signed(self, reply: Reply) -> Reply:
        return replace(reply, raw=reply.raw | {"provider": self.name}) if reply.raw and self.name else reply

    def failure(self, fault: BaseException, *more_secrets: str) -> ModelFailure:
        """Any fault of a request, with a message that holds no secret."""
        if type(fault) is TimeoutError:
            fault = unusable(f"at {self.origin} did not answer within {self.seconds:g} s.")
        elif not isinstance(fault, ModelFailure):
            while fault.__cause__ and str(fault.__cause__):  # an SDK says only "Connection error."
                fault = fault.__cause__
            cause = str(fault) or type(fault).__name__
            fault = unusable(f"at {self.origin} could not be reached, or hung up: {cause}")
        url = urlsplit(self.url)
        secrets = [self.key, url.password or "", unquote(url.password or url.username or ""), *more_secrets]
        secrets += [value for name, value in parse_qsl(url.query) if name != "api-version"]
        return presentable(fault, secrets)


def address_of(settings: Settings, entry: ProviderEntry | None) -> tuple[str, str]:
    """The API and the base URL of the default provider, or of this one."""
    api, url = (entry.api, entry.base_url) if entry else (settings.model_api, None)
    if api not in OTHER_APIS:
        url = url or settings.openai_base_url or OPENAI_URL
        return api or api_at(url), url
    other = OTHER_APIS[api]
    if not url and (url := os.environ.get(other.url_variable, "").strip()):
        try:
            check_web_address(url)
        except ValueError as problem:
            raise SetupError(f"{other.url_variable}: {problem}.") from None
    return api, url or other.url


def header_text(variable: str, text: str) -> str:
    if not ((text := text.strip()).isascii() and text.isprintable()):
        raise SetupError(f"{variable} holds a character that an HTTP header cannot. Paste it again.")
    return text
