"""Requests to a server that speaks one of OpenAI's two APIs, sent by the `openai` SDK.

The SDK carries bytes in both directions. A history is then not encoded again at each step, and a reply that
bends the format can be mended.
"""

import asyncio
import inspect
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import getproxies

import httpx2
import openai

from toolq.core.message import Message
from toolq.core.redaction import secrets_in
from toolq.orchestrator.providers.endpoint import Endpoint, header_text
from toolq.orchestrator.providers.failures import failure_from
from toolq.orchestrator.providers.openai.reading import APIS, LARGE_BYTES, ReplyReader
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text, dump, parse_or_none
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.orchestrator.retry_after import retry_after
from toolq.settings import Settings

_CONNECT_SECONDS = 10
# How long a finished stream gets to end its response, so that the connection can serve again.
_DRAIN_SECONDS = 0.25
# After a read of this size, more is probably waiting.
_FULL_READ_BYTES = 8 * 1024
_TICK_SECONDS = 0.02
_OLLAMA_LOAD_SECONDS = 3
_HEADER_VARIABLES = {"OPENAI_ORG_ID": "OpenAI-Organization", "OPENAI_PROJECT_ID": "OpenAI-Project"}
# These tell a provider of this machine and its software. Each header is copied several times for a request.
_PLATFORM_HEADERS = ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async")
# The SDK renamed this argument, and applications pin versions on both sides of the change.
_BYTES_ARGUMENT = "content" if "content" in inspect.signature(openai.AsyncOpenAI.post).parameters else "body"


class _Unread(openai.AsyncStream[object]):
    """The SDK's own stream refers to itself, which would keep each request in memory until a collection."""

    def __init__(self, *, response: httpx2.Response, **_: object) -> None:
        self.response = response


class OpenAiProvider:
    def __init__(self, settings: Settings, endpoint: Endpoint) -> None:
        self.api, self._api = endpoint.api, APIS[endpoint.api]
        self._settings, self._endpoint = settings, endpoint
        headers = _headers_from_environment()
        self._secrets = [word for value in secrets_in(headers) for word in value.split()[-1:]]
        # aiohttp takes half the CPU for a request, but cannot use a SOCKS proxy.
        self._uses_aiohttp = not any(proxy.startswith("socks") for proxy in getproxies().values())
        self._client = _client_for(endpoint, headers, self._uses_aiohttp)
        self._url = str(self._client.base_url.join(self._api.path))  # or the SDK would join it each time

    def encode(self, message: Message, model: str) -> bytes:
        return self._api.encode(message.body, self._endpoint.state_of(message), model)

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        settings = self._settings
        if not (self._endpoint.name or settings.has_default_provider):
            unlisted = f"TOOLQ_MODELS_FILE does not list {request.model[:100]!r}."
            problem = unlisted if settings.models_file else "No model is set."
            raise ModelFailure(f"{problem} Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server.")
        body = self._api.request_body(request)
        reader = ReplyReader(self._api, request, settings.max_reply_bytes, settings.max_reply_values)
        # Only aiohttp gives all that has gathered in one read. With httpx, a pause would be for each token.
        pause = request.read_pause if self._uses_aiohttp else None
        response = None
        try:
            try:
                async with (
                    asyncio.timeout(self._endpoint.seconds) as deadline,
                    self._send(self._url, body) as response,
                ):
                    await _read(response, reader, on_text, deadline, pause)
            except Exception:
                if not reader.ended:
                    raise
            is_large = reader.size.bytes > LARGE_BYTES
            reply = await asyncio.to_thread(reader.reply) if is_large else reader.reply()
        except Exception as fault:  # the HTTP library, and so its errors, depend on the SDK's version
            failure = self._endpoint.failure(fault, *self._secrets)
            failure.bill = reader.bill
            if response is not None:
                failure.retry_after = retry_after(response.headers) or failure.retry_after
            raise failure from None
        for text in reader.take_texts():
            on_text(text)
        return self._endpoint.signed(reply)

    async def check(self, models: Sequence[str]) -> dict[str, int | None]:
        try:
            async with asyncio.timeout(self._endpoint.seconds):
                body = await self._fetch("models")
            listed = body if isinstance(body, list) else as_dict(body).get("data", False)
            if not isinstance(listed, list | None):  # Ollama's is null until a model is pulled
                raise failure_from(body)
        except Exception as fault:
            raise self._endpoint.failure(fault, *self._secrets) from None
        names = [as_text(model.get("id")) for model in as_dicts(listed)]
        contexts = await self._contexts_in_ollama(models) if self.api == "chat" else {}
        return {name: contexts.get(name) for name in names if name}

    async def close(self) -> None:
        await self._client.close()

    async def _contexts_in_ollama(self, models: Sequence[str]) -> dict[str, int]:
        """Ollama tells a model's context only while it is loaded. Any other server has no such route."""
        root = self._endpoint.origin
        contexts: dict[str, int] = {}
        with suppress(Exception):
            async with asyncio.timeout(_OLLAMA_LOAD_SECONDS):
                for model in (*models, None):
                    loaded = (await self._fetch(f"{root}/api/ps"))["models"] or ()
                    contexts |= {each["name"]: int(each["context_length"]) for each in loaded}
                    if model and not {model, f"{model}:latest"} & contexts.keys():
                        await self._fetch(f"{root}/api/generate", dump({"model": model}))
        return contexts

    async def _fetch(self, path: str, body: bytes | None = None) -> Any:
        async with self._send(path, body) as response:
            text = (await response.aread()).decode("utf-8-sig", "replace")
        return parse_or_none(text) or text

    @asynccontextmanager
    async def _send(self, path: str, body: bytes | None) -> AsyncIterator[httpx2.Response]:
        """A POST of the body, or else a GET. Asked for a stream, the SDK leaves the response unread."""
        unread: dict[str, Any] = {"cast_to": object, "stream": True, "stream_cls": _Unread}
        try:
            if body is None:
                stream = await self._client.get(path, **unread)
            else:
                unread[_BYTES_ARGUMENT] = body
                stream = await self._client.post(path, **unread)
        except openai.APIStatusError as error:
            text = error.response.content[:LARGE_BYTES].decode("utf-8-sig", "replace")
            failure = failure_from(text, error.status_code)
            failure.retry_after = retry_after(error.response.headers) or failure.retry_after
            raise failure from None
        try:
            yield stream.response
        finally:
            await stream.response.aclose()


def _headers_from_environment() -> dict[str, str]:
    headers = {name: header_text(each, os.environ.get(each, "")) for each, name in _HEADER_VARIABLES.items()}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, colon, value = (header_text("OPENAI_CUSTOM_HEADERS", part) for part in line.partition(":"))
        if name and colon:
            headers["Authorization" if name.lower() == "authorization" else name] = value
    return headers


def _client_for(
    endpoint: Endpoint, from_environment: dict[str, str], uses_aiohttp: bool
) -> openai.AsyncOpenAI:
    url, key = urlsplit(endpoint.url), endpoint.key or "no-key"  # some local servers want a key, and take any
    # The SDK would send these to every server, and they are meant for the one at OPENAI_BASE_URL.
    headers: dict[str, Any] = {
        name: value if value and endpoint.is_default else openai.omit
        for name, value in from_environment.items()
    }
    if not headers.get("Authorization"):
        headers["Authorization"] = f"Bearer {key}"
    headers = {f"X-Stainless-{name}": openai.omit for name in _PLATFORM_HEADERS} | headers
    http_client = openai.DefaultAioHttpClient if uses_aiohttp else openai.DefaultAsyncHttpxClient
    login = (unquote(url.username or ""), unquote(url.password or ""))
    # The loop limits how many requests are open.
    limits = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=2**16, keepalive_expiry=15)
    return openai.AsyncOpenAI(
        # People paste the whole endpoint where its base is meant.
        base_url=endpoint.origin + re.sub(r"/(chat/completions|responses)$", "", url.path.rstrip("/")),
        api_key=key,
        default_headers=headers,
        default_query=dict(parse_qsl(url.query)),
        max_retries=0,  # toolq's own retries are stored, so they survive a crash
        timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
        http_client=http_client(auth=login if any(login) else None, limits=limits),
    )


async def _read(
    response: httpx2.Response,
    reader: ReplyReader,
    on_text: Callable[[str], None],
    deadline: asyncio.Timeout,
    pause: Callable[[], float] | None,
) -> None:
    async for chunk in response.aiter_bytes():
        if reader.ended:
            continue
        if reader.would_parse(chunk) > LARGE_BYTES:
            await asyncio.to_thread(reader.feed, chunk)
        else:
            reader.feed(chunk)
        if texts := reader.take_texts():
            on_text("".join(texts))
        if reader.ended and not deadline.expired():
            deadline.reschedule(asyncio.get_running_loop().time() + _DRAIN_SECONDS)
        elif pause and len(chunk) < _FULL_READ_BYTES and (seconds := pause()):
            # Streams that wake together are read in a row, while the processor's caches are warm.
            await asyncio.sleep(seconds + _TICK_SECONDS - (time.monotonic() + seconds) % _TICK_SECONDS)
