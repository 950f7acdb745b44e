"""Calls to a server that speaks one of OpenAI's two APIs."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import aiohttp

from toolq.orchestrator.providers.models_file import ProviderEntry
from toolq.orchestrator.providers.openai.connection import NETWORK_ERRORS, Connection
from toolq.orchestrator.providers.openai.failures import failure_from, presentable, unusable
from toolq.orchestrator.providers.openai.reading import APIS, ReplyReader
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text, parse_or_none
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.orchestrator.retry_after import retry_after
from toolq.settings import MIB, OPENAI_URL, Settings, api_at

_CHECK_SECONDS = 15
# How long a finished stream gets to end its response, so that the connection can serve again.
_DRAIN_SECONDS = 0.25
# More than this is parsed in a thread, so that other jobs' steps go on meanwhile.
_LARGE_BYTES = MIB // 8
_FAULTS = (ModelFailure, *NETWORK_ERRORS)


class OpenAiProvider:
    def __init__(
        self, settings: Settings, name: str | None = None, entry: ProviderEntry | None = None
    ) -> None:
        """The one at OPENAI_BASE_URL, unless it is given one of TOOLQ_MODELS_FILE."""
        default_url = settings.openai_base_url or OPENAI_URL
        if name and entry:
            url, key, variable = entry.base_url, entry.read_key(name), entry.api_key_env or ""
            api, seconds = entry.api or api_at(url), min(entry.timeout or math.inf, settings.model_timeout)
        else:
            key = settings.openai_api_key.get_secret_value().strip() if settings.openai_api_key else ""
            url, variable = default_url, "OPENAI_API_KEY"
            api, seconds = settings.chosen_model_api, settings.model_timeout
        is_default = url.rstrip("/") == default_url.rstrip("/")
        self._settings, self._name, self._api, self._seconds = settings, name, APIS[api], seconds
        self.api: str = api
        self._connection = Connection(url, key, variable, is_default)
        # Two providers may serve one model, and neither can read the other's encrypted reasoning.
        self._own_marks = (name, None) if is_default else (name,)

    def encode(self, message: dict[str, Any], raw: dict[str, Any] | None, model: str) -> bytes:
        return self._api.encode(
            message, raw if raw and raw.get("provider") in self._own_marks else None, model
        )

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        settings = self._settings
        if not (self._name or settings.has_default_provider):
            unlisted = f"TOOLQ_MODELS_FILE does not list {request.model[:100]!r}."
            problem = unlisted if settings.models_file else "No model is set."
            raise ModelFailure(f"{problem} Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server.")
        body = self._api.request_body(request)
        reader = ReplyReader(self._api, request, settings.max_reply_bytes, settings.max_reply_values)
        response = None
        try:
            try:
                async with (
                    asyncio.timeout(self._seconds) as deadline,
                    self._connection.send(self._api.path, body) as response,
                ):
                    await _raise_for_status(response)
                    await _read(response, reader, on_text, deadline)
            except _FAULTS:
                if not reader.ended:
                    raise
            reply = await asyncio.to_thread(reader.reply) if reader.size > _LARGE_BYTES else reader.reply()
        except _FAULTS as fault:
            failure = self._failure(fault, self._seconds)
            failure.bill = reader.bill
            if response is not None and failure.retryable:
                failure.retry_after = retry_after(response.headers) or failure.retry_after
            raise failure from None
        for text in reader.take_texts():
            on_text(text)
        return replace(reply, raw=reply.raw | {"provider": self._name}) if reply.raw and self._name else reply

    async def check(self) -> list[str]:
        seconds = min(self._seconds, _CHECK_SECONDS)
        try:
            async with asyncio.timeout(seconds), self._connection.send("models") as response:
                await _raise_for_status(response)
                text = await _text(response, self._settings.max_reply_bytes)
            body = parse_or_none(text)
            models = body if isinstance(body, list) else as_dict(body).get("data", False)
            if not isinstance(models, list | None):  # Ollama's is null until a model is pulled
                raise failure_from(text)
        except _FAULTS as fault:
            raise self._failure(fault, seconds) from None
        return [name for model in as_dicts(models) if (name := as_text(model.get("id")))]

    async def close(self) -> None:
        await self._connection.close()

    def _failure(self, fault: Exception, seconds: float) -> ModelFailure:
        origin = self._connection.origin
        if type(fault) is TimeoutError:
            fault = unusable(f"at {origin} did not answer within {seconds:g} s.")
        elif not isinstance(fault, ModelFailure):
            cause = fault.message if isinstance(fault, aiohttp.ClientResponseError) else str(fault)
            fault = unusable(f"at {origin} could not be reached, or hung up: {cause or type(fault).__name__}")
        return presentable(fault, self._connection.secrets)


async def _read(
    response: aiohttp.ClientResponse,
    reader: ReplyReader,
    on_text: Callable[[str], None],
    deadline: asyncio.Timeout,
) -> None:
    async for chunk in response.content.iter_any():
        if reader.ended:
            continue
        if reader.would_parse(chunk) > _LARGE_BYTES:
            await asyncio.to_thread(reader.feed, chunk)
        else:
            reader.feed(chunk)
        for text in reader.take_texts():
            on_text(text)
        if reader.ended and not deadline.expired():
            deadline.reschedule(asyncio.get_running_loop().time() + _DRAIN_SECONDS)


async def _raise_for_status(response: aiohttp.ClientResponse) -> None:
    if response.status >= 300:
        raise failure_from(await _text(response, _LARGE_BYTES), response.status)


async def _text(response: aiohttp.ClientResponse, max_bytes: int) -> str:
    body = bytearray()
    while len(body) < max_bytes and (chunk := await response.content.read(max_bytes - len(body))):
        body += chunk
    return body.decode("utf-8-sig", "replace")
