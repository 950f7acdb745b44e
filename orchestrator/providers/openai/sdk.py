"""The SDK's client, set up to be cheap with a thousand calls open."""

import base64
import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
import openai
from openai._models import FinalRequestOptions

from toolq.core.errors import SetupError
from toolq.settings import Settings

_CONNECT_SECONDS = 10
_IDLE_SECONDS = 15


class Client(openai.AsyncOpenAI):
    """Posts prepared bodies to one path. The SDK reads its other variables itself."""

    def __init__(self, settings: Settings, path: str) -> None:
        key = settings.openai_api_key.get_secret_value().strip() if settings.openai_api_key else ""
        if not (key.isascii() and key.isprintable()):
            raise SetupError("OPENAI_API_KEY holds a character that no key has. Paste it again.")
        url = urlsplit(settings.openai_base_url or "https://api.openai.com/v1")
        query = dict(parse_qsl(url.query))
        host = url.netloc.rpartition("@")[2]
        self.origin = f"{url.scheme}://{host}"
        self.secrets = [key, *(value for name, value in query.items() if name != "api-version")]
        headers = {}
        if url.username or url.password:
            user, password = unquote(url.username or ""), unquote(url.password or "")
            token = base64.b64encode(f"{user}:{password}".encode()).decode()
            headers["Authorization"] = f"Basic {token}"
            self.secrets += [token, password or user, url.password or ""]
        super().__init__(
            api_key=key or "no-key",  # the SDK insists on one
            # People paste the whole endpoint where its base is meant.
            base_url=self.origin + re.sub(r"/(chat/completions|responses)$", "", url.path.rstrip("/")),
            default_headers=headers,
            default_query=query,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            http_client=_http_client(url.scheme, host),
        )
        for name, value in self.default_headers.items():  # OPENAI_CUSTOM_HEADERS may hold a gateway's key
            if isinstance(value, str) and re.search("auth|key|token|secret", name, re.IGNORECASE):
                self.secrets += value.split()[-1:]
        self._post_options = FinalRequestOptions.construct(method="post", url=path)
        self._first_post: httpx2.Request | None = None

    async def post_body(self, body: bytes) -> httpx2.Response:
        """The response, still unread. Raises the SDK's errors."""
        options = self._post_options.model_copy(update={"content": body})
        response = await self.request(httpx2.Response, options, stream=True, stream_cls=openai.AsyncStream)
        assert isinstance(response, httpx2.Response)
        return response

    def _build_request(self, options: FinalRequestOptions, **more: Any) -> httpx2.Request:
        # Working out the URL and the headers is 40% of a call's CPU, and gives the same every time.
        if not isinstance(options.content, bytes):
            return super()._build_request(options, **more)
        if (first := self._first_post) is None:
            first = self._first_post = super()._build_request(self._post_options, **more)
            for name in list(first.headers):
                if name == "content-length" or name.startswith("x-stainless-"):
                    del first.headers[name]
        return httpx2.Request(
            "POST", first.url, headers=first.headers, content=options.content, extensions=first.extensions
        )


def _http_client(scheme: str, host: str) -> httpx2.AsyncClient:
    proxies = getproxies()
    if proxies.get(scheme, proxies.get("all", "")).startswith("socks") and not proxy_bypass(host):
        try:
            return openai.DefaultAsyncHttpxClient()  # aiohttp does not speak SOCKS
        except ImportError:
            raise SetupError("A SOCKS proxy needs one more package: pip install socksio") from None
    # The default pool's cost for each request grows with the number that are open, and aiohttp's does not.
    # To aiohttp, 0 connections means no limit: the loop has its own.
    return openai.DefaultAioHttpClient(
        limits=httpx2.Limits(max_connections=0, keepalive_expiry=_IDLE_SECONDS)
    )
