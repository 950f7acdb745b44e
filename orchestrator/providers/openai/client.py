"""Model calls over HTTP, through the `openai` SDK."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp
import httpx2
import openai

from toolq.orchestrator.providers.openai.failures import failure_from, presentable, retry_after, unusable
from toolq.orchestrator.providers.openai.reading import APIS, ReplyReader
from toolq.orchestrator.providers.openai.sdk import Client
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text, parse_or_none
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.settings import Settings

_CHECK_SECONDS = 15
# How long a finished stream gets to end its response, so that the connection can serve again.
_DRAIN_SECONDS = 0.25
_FAULTS = (ModelFailure, openai.APIError, httpx2.HTTPError, aiohttp.ClientError, OSError)


class SdkProvider:
    def __init__(self, settings: Settings) -> None:
        self._api = APIS[settings.chosen_model_api]
        self._timeout, self._has_model = settings.model_timeout, settings.has_model
        self._client = Client(settings, self._api.path)

    def encode(self, message: dict[str, Any], raw: dict[str, Any] | None, model: str) -> bytes:
        return self._api.encode(message, raw, model)

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        if not self._has_model:
            raise ModelFailure("No model is set. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server.")
        body = self._api.request_body(request)
        reader = ReplyReader(self._api, request, on_text)
        response = None
        try:
            try:
                async with asyncio.timeout(self._timeout) as deadline:
                    response = await self._client.post_body(body)
                    try:
                        await _read(response, reader, deadline)
                    finally:
                        await response.aclose()
            except _FAULTS:
                if not reader.ended:
                    raise
            return reader.reply()
        except _FAULTS as fault:
            failure = self._failure(fault, self._timeout)
            if response is not None and failure.retryable:
                failure.retry_after = retry_after(response.headers)
            raise failure from None

    async def check(self) -> list[str]:
        seconds = min(self._timeout, _CHECK_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                response = await self._client.get("models", cast_to=httpx2.Response)
            body = parse_or_none(response.text)
            models = body if isinstance(body, list) else as_dict(body).get("data", False)
            if not isinstance(models, list | None):  # Ollama's is null until a model is pulled
                raise failure_from(response.text)
        except _FAULTS as fault:
            raise self._failure(fault, seconds) from None
        return [name for model in as_dicts(models) if (name := as_text(model.get("id")))]

    async def close(self) -> None:
        await self._client.close()

    def _failure(self, fault: Exception, seconds: float) -> ModelFailure:
        if isinstance(fault, ModelFailure):
            failure = fault
        elif isinstance(fault, openai.APIStatusError):
            failure = failure_from(fault.response.text, fault.status_code, fault.response.headers)
        elif type(fault) is TimeoutError:
            failure = unusable(f"at {self._client.origin} did not answer within {seconds:g} s.")
        else:
            # The SDK's own message is the same for every cause.
            cause = str(fault.__cause__ or fault) or type(fault.__cause__ or fault).__name__
            failure = unusable(f"at {self._client.origin} could not be reached, or hung up: {cause}")
        return presentable(failure, self._client.secrets)


async def _read(response: httpx2.Response, reader: ReplyReader, deadline: asyncio.Timeout) -> None:
    async for chunk in response.aiter_bytes():
        if not reader.ended:
            reader.feed(chunk)
            if reader.ended and not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + _DRAIN_SECONDS)
