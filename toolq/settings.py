"""Settings, from the environment and `.env`."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from toolq.broker.address import RedisAddress, with_password
from toolq.core.errors import SetupError
from toolq.database.address import sqlalchemy_url
from toolq.network import is_loopback

DATA_FOLDER = Path(".toolq")
SCOPES = frozenset({"submit", "approve", "admin", "operate", "vouch"})
SCOPE_NAMES = "read, submit, approve, admin, operate or vouch"
_USUAL_SCOPES = frozenset({"submit", "approve", "admin"})
TENANT_NAME = re.compile(r"[!-~]{1,200}")
_SIGNING_SECRET = r"(whsec_)?([A-Za-z0-9+/]{4}){4,}([A-Za-z0-9+/]{2,3}={0,2})?"
_RESPONSES_HOSTS = (
    ".openai.com",
    ".openai.azure.com",
    ".services.ai.azure.com",
    ".cognitiveservices.azure.com",
)
_CHAT_ONLY_PATH = re.compile(r"/(openai/deployments|models)(/|$)")
OPENAI_URL = "https://api.openai.com/v1"
MIB = 1024 * 1024

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]


@dataclass(frozen=True, slots=True)
class ApiKey:
    tenant: str
    secret: str = field(repr=False)
    scopes: frozenset[str]


ModelApi = Literal["chat", "responses", "anthropic", "google", "bedrock", "mistral"]


class OtherApi(NamedTuple):
    """The defaults of an API that is not OpenAI's."""

    url: str
    url_variable: str
    key_variables: tuple[str, ...]


OTHER_APIS = {
    "anthropic": OtherApi("https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)),
    "google": OtherApi(
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ),
    "bedrock": OtherApi("", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", ("AWS_BEARER_TOKEN_BEDROCK",)),
    "mistral": OtherApi("https://api.mistral.ai", "MISTRAL_BASE_URL", ("MISTRAL_API_KEY",)),
}


class Settings(BaseSettings):
    """Each field is the variable `TOOLQ_` and its name in capitals, unless it names another."""

    model_config = SettingsConfigDict(
        env_prefix="TOOLQ_",
        env_ignore_empty=True,
        str_strip_whitespace=True,
        populate_by_name=True,
        protected_namespaces=(),
        hide_input_in_errors=True,
    )

    database_url: str = Field(default=f"sqlite:///{DATA_FOLDER}/toolq.db", repr=False)
    database_pool_size: Annotated[int, Field(ge=4)] = 10
    broker_url: str = Field(default="redis://localhost:6379/0", repr=False)
    broker_password: SecretStr | None = None

    openai_api_key: SecretStr | None = Field(default=None, validation_alias="OPENAI_API_KEY")
    openai_base_url: str | None = Field(default=None, validation_alias="OPENAI_BASE_URL", repr=False)
    model: str = "gpt-6.2-sol"
    model_api: ModelApi | None = None
    models_file: str | None = None
    model_timeout: Seconds = 600
    model_retries: Annotated[int, Field(ge=0)] = 6

    api_keys: SecretStr | None = None
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    oidc_tenant_claim: str | None = None
    oidc_client_id: str | None = None
    cors_origins: str | None = None
    default_tools: str = "*"
    lease_seconds: Seconds = 10
    shutdown_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 60
    unavailable_seconds: Seconds = 300
    remind_seconds: Seconds = 24 * 3600

    webhook_url: str | None = Field(default=None, repr=False)
    webhook_secret: SecretStr | None = None
    webhook_retry_seconds: Seconds = 3 * 24 * 3600

    max_body_bytes: Count = 20 * MIB
    max_body_values: Count = 1_000_000
    max_settings_bytes: Count = 4 * MIB
    max_settings_values: Count = 50_000
    max_nesting: Annotated[int, Field(gt=0, le=200)] = 64
    max_input_messages: Count = 10_000
    max_message_parts: Count = 10_000
    max_file_bytes: Annotated[int, Field(gt=0, le=512 * MIB)] = 32 * MIB
    max_history_messages: Count = 100_000
    max_history_bytes: Count = 64 * MIB
    max_open_request_bytes: Count = 128 * MIB
    max_streams: Count = 1000
    max_tools: Count = 128
    max_step_calls: Count = 128
    max_agent_depth: Count = 3
    max_reply_bytes: Count = 32 * MIB
    max_reply_values: Count = 1_000_000
    max_result_bytes: Count = 8 * MIB
    max_page_bytes: Count = 16 * MIB
    max_wait_seconds: Seconds = 300
    mcp_wait_seconds: Seconds = 50
    max_open_jobs: Count = 100_000
    max_token_seconds: Seconds = 24 * 3600
    max_user_jobs: Count = 10
    max_user_messages_per_minute: Count = 20
    max_user_requests: Count = 50

    log_format: Literal["plain", "json"] = "plain"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    flower_url: str | None = None

    @field_validator("model_api", "log_format", "log_level", mode="before")
    @classmethod
    def _in_any_case(cls, value: Any) -> Any:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("database_url")
    @classmethod
    def _database(cls, url: str) -> str:
        return sqlalchemy_url(url)

    @field_validator("broker_url")
    @classmethod
    def _broker(cls, url: str) -> str:
        scheme, _, rest = url.partition("://")
        scheme = scheme.lower().replace("valkey", "redis")
        if scheme == "filesystem" and rest:
            return url
        RedisAddress.parse(url)
        return f"{scheme}://{rest.rstrip('/')}"

    @model_validator(mode="after")
    def _broker_has_its_password(self) -> "Settings":
        if self.broker_password and not self.broker_url.startswith("filesystem://"):
            self.broker_url = with_password(self.broker_url, self.broker_password.get_secret_value())
        return self

    @field_validator("openai_base_url", "webhook_url", "flower_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        return None if url is None else check_web_address(url)

    @field_validator("oidc_issuer")
    @classmethod
    def _secure_address(cls, url: str | None) -> str | None:
        return None if url is None else check_secure_address(url)

    @model_validator(mode="after")
    def _oidc_is_whole(self) -> "Settings":
        given = (self.oidc_issuer, self.oidc_audience, self.oidc_tenant_claim, self.oidc_client_id)
        if any(given) and not (self.oidc_issuer and self.oidc_audience):
            raise ValueError("OIDC needs both TOOLQ_OIDC_ISSUER and TOOLQ_OIDC_AUDIENCE. Set both.")
        return self

    @field_validator("api_keys")
    @classmethod
    def _readable_keys(cls, text: SecretStr | None) -> SecretStr | None:
        if text is not None and not _parse_keys(text.get_secret_value()):
            raise ValueError("holds no key: write tenant:key, or leave it unset")
        return text

    @field_validator("cors_origins")
    @classmethod
    def _readable_origins(cls, text: str | None) -> str | None:
        _parse_origins(text or "")
        return text

    @model_validator(mode="after")
    def _webhooks_are_signed(self) -> "Settings":
        secrets = self.webhook_secrets or [""]
        if self.webhook_url and not all(re.fullmatch(_SIGNING_SECRET, secret) for secret in secrets):
            raise ValueError(
                "TOOLQ_WEBHOOK_URL needs a TOOLQ_WEBHOOK_SECRET in base64, or several with commas between. "
                "Make one with: echo whsec_$(openssl rand -base64 32)"
            )
        return self

    @property
    def webhook_secrets(self) -> list[str]:
        return self.webhook_secret.get_secret_value().replace(",", " ").split() if self.webhook_secret else []

    @property
    def broker_passwords(self) -> list[str]:
        if self.broker_url.startswith("filesystem://"):
            return []
        address = RedisAddress.parse(self.broker_url)
        return [each for each in (address.password, address.sentinel_login.get("password")) if each]

    @cached_property
    def keys(self) -> list[ApiKey]:
        return _parse_keys(self.api_keys.get_secret_value()) if self.api_keys else []

    @cached_property
    def origins(self) -> list[str]:
        return _parse_origins(self.cors_origins or "")

    @cached_property
    def default_tool_patterns(self) -> list[str]:
        return self.default_tools.replace(",", " ").split()

    @property
    def has_model(self) -> bool:
        return self.has_default_provider or self.models_file is not None

    @property
    def has_default_provider(self) -> bool:
        return bool(self.openai_api_key or self.openai_base_url or self.model_api in OTHER_APIS)


def api_at(base_url: str) -> Literal["chat", "responses"]:
    url = urlsplit(base_url)
    known = (url.hostname or "").endswith(_RESPONSES_HOSTS) and not _CHAT_ONLY_PATH.match(url.path)
    return "responses" if known else "chat"


def check_web_address(url: str) -> str:
    try:
        _ = urlsplit(url).port
    except ValueError:
        # The library's own message quotes the URL, which may hold a password.
        raise ValueError("has a bad host or port (percent-encode any / # ? or @ in a password)") from None
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError("must be a URL that starts with http:// or https://")
    return url


def check_secure_address(url: str) -> str:
    parts = urlsplit(check_web_address(url))
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise ValueError("must start with https://, unless it is on this machine")
    return url


def _parse_keys(text: str) -> list[ApiKey]:
    keys: list[ApiKey] = []
    for number, entry in enumerate(filter(str.strip, text.split(",")), start=1):
        parts = [part.strip() for part in entry.split(":")]
        if len(parts) not in (2, 3) or not all(re.fullmatch(r"[!-~]+", part) for part in parts[:2]):
            raise ValueError(f"entry {number} must be tenant:key or tenant:key:SCOPE+SCOPE, in ASCII")
        scopes = (
            frozenset(s.strip().lower() for s in parts[2].split("+")) if len(parts) == 3 else _USUAL_SCOPES
        )
        if not scopes <= SCOPES | {"read"}:
            raise ValueError(f"entry {number} has an unknown scope: use {SCOPE_NAMES}")
        if any(key.secret == parts[1] for key in keys):
            raise ValueError(f"entry {number} repeats the key of an earlier entry")
        keys.append(ApiKey(parts[0], parts[1], scopes & SCOPES))
    return keys


def _parse_origins(text: str) -> list[str]:
    """As browsers send them: in lower case, with no slash and no default port."""
    origins = [entry.rstrip("/") for entry in text.lower().replace(",", " ").split()]
    for number, origin in enumerate(origins, start=1):
        if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]+)?", origin):
            raise ValueError(f"entry {number} must be like https://shop.example, with no path, or be * alone")
    return [origin.removesuffix(":443" if origin.startswith("https:") else ":80") for origin in origins]


def variable_of(setting: str) -> str:
    return setting.upper() if setting.lower().startswith("openai_") else f"TOOLQ_{setting.upper()}"


def load_settings() -> Settings:
    """The settings in the environment, or a `SetupError` that names each wrong variable."""
    try:
        return Settings()
    except ValidationError as error:
        problems = [
            " ".join([*(f"{variable_of(str(name))}:" for name in problem["loc"][:1]), problem["msg"]])
            for problem in error.errors()
        ]
        raise SetupError(os.linesep.join(problems).replace("Value error, ", "")) from None
