"""Pydantic AI's model for each API. Each function imports its SDK, which is an extra of its own."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx2
from pydantic_ai.models import Model

from toolq.core.errors import SetupError
from toolq.orchestrator.providers.adapter.transport import LimitedClient, limit_boto_reply
from toolq.orchestrator.providers.endpoint import Endpoint
from toolq.orchestrator.providers.reply_size import ReplySize

MOST_CONNECTIONS = 1000


@dataclass(frozen=True, slots=True)
class Connection:
    model_named: Callable[[str], Model]
    list_url: str | None
    """Where the API lists its models, if it does."""
    list_headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=lambda: {"max_retries": 0})
    """For every request. The SDK must not retry: toolq's own retries are stored, so they survive a crash."""


def connect(endpoint: Endpoint, http: LimitedClient) -> Connection:
    # Each SDK adds its version to the address, and people paste addresses that have one.
    url = re.sub(r"/v1(beta)?$", "", endpoint.url.rstrip("/"))
    if endpoint.api == "bedrock":
        return _bedrock(url, endpoint.key, endpoint.seconds, http.new_size)
    open_api = {"anthropic": _anthropic, "google": _google, "mistral": _mistral}[endpoint.api]
    return open_api(url, endpoint.key or "no-key", http)


def _anthropic(url: str, key: str, http: httpx2.AsyncClient) -> Connection:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(api_key=key, base_url=url, http_client=http)
    headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    return Connection(partial(AnthropicModel, provider=provider), f"{url}/v1/models?limit=1000", headers)


def _google(url: str, key: str, http: httpx2.AsyncClient) -> Connection:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    provider = GoogleProvider(api_key=key, base_url=url, http_client=http)
    headers = {"x-goog-api-key": key}
    return Connection(partial(GoogleModel, provider=provider), f"{url}/v1beta/models?pageSize=1000", headers)


def _mistral(url: str, key: str, http: httpx2.AsyncClient) -> Connection:
    from pydantic_ai.models.mistral import MistralModel
    from pydantic_ai.providers.mistral import MistralProvider

    provider = MistralProvider(api_key=key, base_url=url, http_client=http)
    headers = {"authorization": f"Bearer {key}"}
    return Connection(partial(MistralModel, provider=provider), f"{url}/v1/models", headers)


def _bedrock(url: str, key: str, seconds: float, new_size: Callable[[], ReplySize]) -> Connection:
    """With no key, boto3 signs each request with the AWS credentials that it finds."""
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    config = Config(
        retries={"total_max_attempts": 1},
        read_timeout=seconds,
        max_pool_connections=MOST_CONNECTIONS,
        signature_version=UNSIGNED if key else None,
    )
    in_url = re.search(r"\.([a-z-]+-\d)\.(vpce\.)?amazonaws\.", url)
    try:
        session = boto3.Session(region_name=in_url[1] if in_url else os.environ.get("AWS_REGION") or None)
        # A gateway's address names no region, and boto3 needs one.
        region = session.region_name or ("us-east-1" if url else None)
        client = session.client("bedrock-runtime", region, endpoint_url=url or None, config=config)
    except BotoCoreError as error:
        raise SetupError(f"Bedrock cannot be used: {error} Check AWS_REGION and AWS_PROFILE.") from None
    client.meta.events.register("before-parse", partial(limit_boto_reply, new_size))
    model_named = partial(BedrockConverseModel, provider=BedrockProvider(bedrock_client=client))
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return Connection(model_named, None, settings={"extra_headers": headers})
