"""Requests to the API: where they go, when they are sent again, and how they fail."""

import hashlib
import json
import math
import os
import random
import re
import sys
import time
from collections.abc import AsyncGenerator, Awaitable, Mapping
from importlib import import_module
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from toolq.client.errors import ApiError
from toolq.client.transport import BlockingTransport, Transport
from toolq.core.files import File
from toolq.models import ErrorReply, Page

DEFAULT_URL = "http://127.0.0.1:8000"
PAGE_SIZE = 100
_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 45  # a stream's pings come well within this
_FIRST_CONTACT_SECONDS = 1.5  # a server that has never answered is more likely absent than restarting
_GRACE_SECONDS = 2  # for an answer that the server sends at the deadline
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout)

Reply = TypeVar("Reply", bound=BaseModel)
T = TypeVar("T")


class Connection:
    def __init__(
        self, transport: type[Transport], url: str | None, api_key: str | None, retry_seconds: float
    ) -> None:
        self._base = _base_url(url or os.environ.get("TOOLQ_URL", "").strip() or DEFAULT_URL)
        self._key = (os.environ.get("TOOLQ_API_KEY", "") if api_key is None else api_key).strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise ValueError("The API key (TOOLQ_API_KEY) must be ASCII, with no spaces. Copy it again.")
        self._retry_seconds = retry_seconds
        self._reached = False
        self._longest_wait = 30.0  # under the idle limit of common proxies
        self.url = str(httpx2.URL(self._base).copy_with(userinfo=b""))
        self.transport = transport(httpx2.URL(self._base).host)

    @property
    def key_digest(self) -> str | None:
        """What stands for the key in the database. An OIDC token has nothing that could."""
        is_token = self._key.startswith("eyJ") and self._key.count(".") == 2
        return None if is_token else hashlib.sha256(self._key.encode()).hexdigest()

    def send_blocking(self, method: str, path: str, **options: Any) -> None:
        """Send one request on a connection of its own, for a callback that may outlive this client."""
        own = Connection(BlockingTransport, self._base, self._key, self._retry_seconds)
        try:
            run_to_end(own.send(method, path, **options))
        finally:
            run_to_end(own.transport.close())

    async def fetch(self, reply: type[Reply], method: str, path: str, **options: Any) -> Reply:
        response = await self.send(method, path, **options)
        try:
            return reply.model_validate(response.json())
        except ValueError:
            raise self.not_toolq(response) from None

    async def items(
        self, page: type[Page[Any]], path: str, limit: int | None = None, **filters: Any
    ) -> AsyncGenerator[Any, None]:
        left, after = math.inf if limit is None else limit, None
        while left > 0:
            query = filters | {"limit": min(left, PAGE_SIZE), "after": after}
            found = await self.fetch(page, "GET", path, query=query)
            for item in found.data:
                yield item
            left, after = left - len(found.data), found.next
            if after is None:
                return

    async def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        file: File | None = None,
        headers: Mapping[str, str] | None = None,
        wait_until: float | None = None,
        longest_wait: float = math.inf,
        deadline: float = math.inf,
        repeatable: bool = True,
        stream: bool = False,
    ) -> httpx2.Response:
        """A successful response. A request that is not `repeatable` is retried only if it was never sent.

        The server is asked to hold its answer up to `wait_until`. At `deadline`, the client gives up.
        """
        failing_since, pause = None, 0.1
        while True:
            wait = (
                None
                if wait_until is None
                else min(self._longest_wait, longest_wait, wait_until - time.monotonic())
            )
            request = self._request(method, path, query or {}, body, file, headers or {}, wait, deadline)
            try:
                response = await self.transport.send(request, stream)
            except httpx2.RequestError as cause:
                unsent = isinstance(cause, _UNSENT)
                self._reached |= isinstance(cause, httpx2.ReadError | httpx2.RemoteProtocolError)
                error, again = self._unreachable(cause), repeatable or unsent
            else:
                self._reached = True
                if response.is_success:
                    return response
                error = self._refusal(response)
                if error.code == "wait_too_long" and wait and wait > 0.01:
                    self._longest_wait = wait / 3
                    continue
                again = repeatable and response.status_code in (502, 503, 504)
            now = time.monotonic()
            failing_since = failing_since or now
            patience = min(self._retry_seconds, math.inf if self._reached else _FIRST_CONTACT_SECONDS)
            left = min(failing_since + patience, wait_until or math.inf, deadline) - now
            if not again or left <= 0:
                raise error
            await self.transport.sleep(min(left, pause * random.uniform(0.5, 1)))
            pause = min(pause * 2, 2)

    def not_toolq(self, response: httpx2.Response) -> ApiError:
        if response.is_server_error:
            advice = "Check the orchestrator, and any proxy in front of it."
        else:
            advice = "Check that `url` or TOOLQ_URL is the orchestrator's address, with the right scheme."
        message = f"{self.url} answered {response.status_code}, but not as toolq does. {advice}"
        return ApiError(response.status_code, "bad_response", message)

    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: Mapping[str, Any] | None,
        file: File | None,
        headers: Mapping[str, str],
        wait: float | None,
        deadline: float,
    ) -> httpx2.Request:
        wait = max(round(wait or 0, 3), 0)
        sent, content = {"User-Agent": "toolq-python", **trace_headers(), **headers}, None
        if self._key:
            sent["Authorization"] = f"Bearer {self._key}"
        form: dict[str, Any] = {}
        if file is not None:  # the body is then the form's other fields
            form = {"data": body, "files": {"file": (file.name or "file", file.data, file.media_type)}}
        elif body is not None:
            sent["Content-Type"] = "application/json"
            content = as_json(body)
        left = max(deadline - time.monotonic(), 0) + _GRACE_SECONDS
        timeout = httpx2.Timeout(min(_SILENCE_SECONDS + wait, left), connect=min(_CONNECT_SECONDS, left))
        return httpx2.Request(
            method,
            f"{self._base}/v1/{path}",
            params=given({**query, "wait": wait or None}),
            headers=sent,
            content=content,
            **form,
            extensions={"timeout": timeout.as_dict()},
        )

    def _refusal(self, response: httpx2.Response) -> ApiError:
        try:
            error = ErrorReply.model_validate(response.json()).error
        except ValueError:
            return self.not_toolq(response)
        advice = " The client sends `api_key`, or else TOOLQ_API_KEY." if response.status_code == 401 else ""
        return ApiError(response.status_code, error.code, self._without_key(error.message) + advice)

    def _unreachable(self, cause: httpx2.RequestError) -> ApiError:
        reason = self._without_key(str(cause).rstrip(".")) or type(cause).__name__
        message = (
            f"No answer from toolq at {self.url} ({reason}). "
            "Start it with `toolq dev`, or set TOOLQ_URL to where it runs."
        )
        return ApiError(None, "unreachable", message)

    def _without_key(self, text: str) -> str:
        """A gateway may quote the key that it refuses."""
        return re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", "***", text) if self._key else text


def run_to_end(work: Awaitable[T]) -> T:
    """Run a coroutine over a `BlockingTransport`, which never suspends."""
    try:
        next(work.__await__())
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("The blocking client awaited something other than its transport.")


def as_json(body: Mapping[str, Any]) -> str:
    return json.dumps(body, allow_nan=False, default=_jsonable)


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:  # a program that has not imported it has no trace to join
        import_module("opentelemetry.propagate").inject(headers)
    return headers


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def segment(identifier: str) -> str:
    """An id as one part of a path. Dots are encoded too, or `..` would name another route."""
    if not identifier:
        raise ValueError("An id or a name cannot be empty.")
    return quote(identifier, safe="", errors="surrogatepass").replace(".", "%2E")


def _jsonable(value: object) -> Any:
    if (lazy := sys.modules.get("django.utils.functional")) and isinstance(value, lazy.Promise):
        return str(value)
    if isinstance(value, File):
        raise TypeError(
            "A File can be sent only in a job's input, a call's result or the arguments of `call`."
        )
    return to_jsonable_python(value)


def _base_url(text: str) -> str:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or url.query or (url.port or 0) > 65535:
        raise ValueError(f"The orchestrator's URL (TOOLQ_URL) must have the form {DEFAULT_URL}.")
    # People also paste the console's address, or the base URL that they give to the OpenAI SDK.
    return str(url.copy_with(fragment=None)).rstrip("/").removesuffix("/v1")
