"""HTTP to one model server. It reads the same variables as the `openai` SDK, which is slow to import."""

import base64
import io
import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit
from urllib.request import getproxies

import aiohttp
import aiohttp_socks
import httpx2

from toolq.core.errors import SetupError

NETWORK_ERRORS = (
    OSError,
    aiohttp.ClientError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
_CONNECT_SECONDS = 10
_HEADER_VARIABLES = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


class Connection:
    def __init__(self, base_url: str, api_key: str, key_variable: str, is_default: bool) -> None:
        """The headers that the environment names are only for the server at OPENAI_BASE_URL."""
        url = urlsplit(base_url)
        self.origin = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        # People paste the whole endpoint where its base is meant.
        self._base = self.origin + re.sub(r"/(chat/completions|responses)$", "", url.path.rstrip("/"))
        self._query = dict(parse_qsl(url.query))
        self._headers = _headers(url, _header_text(key_variable, api_key), os.environ if is_default else {})
        self._proxy = _proxy_for(url)
        try:
            self._tls = httpx2.create_ssl_context() if url.scheme == "https" else True
        except OSError as error:
            raise SetupError(f"SSL_CERT_FILE or SSL_CERT_DIR names no certificates: {error}") from None

        self.secrets = [api_key, url.password or "", unquote(url.password or url.username or "")]
        """What an error's message must not show."""
        self.secrets += [value for name, value in self._query.items() if name != "api-version"]
        for name, value in self._headers.items():
            if re.search("auth|key|token|secret", name, re.IGNORECASE):
                self.secrets += value.split()[-1:]

    def send(
        self, path: str, body: bytes | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """A POST of the body, or else a GET. Raises `NETWORK_ERRORS`."""
        # As a file, a large body is written in pieces, with the event loop running between them.
        method, data = ("GET", None) if body is None else ("POST", io.BytesIO(body))
        return self._session.request(method, f"{self._base}/{path}", params=self._query, data=data)

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        pool: dict[str, Any] = {"limit": 0, "ssl": self._tls}  # no limit: the loop has its own
        socks = re.fullmatch(r"(socks\d)[ah]?(://.*)", self._proxy or "")
        return aiohttp.ClientSession(
            connector=(
                aiohttp_socks.ProxyConnector.from_url(socks[1] + socks[2], rdns=True, **pool)
                if socks
                else aiohttp.TCPConnector(**pool)
            ),
            proxy=None if socks else self._proxy,
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )


def _headers(url: SplitResult, api_key: str, environment: Mapping[str, str]) -> dict[str, str]:
    headers = {"accept": "application/json", "content-type": "application/json", "user-agent": "toolq"}
    # Some local servers want a key, and take any.
    headers["authorization"] = "Bearer " + (api_key or "no-key")
    for variable, name in _HEADER_VARIABLES.items():
        if value := _header_text(variable, environment.get(variable, "")):
            headers[name] = value
    for line in environment.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        name, colon, value = (_header_text("OPENAI_CUSTOM_HEADERS", part) for part in line.partition(":"))
        if name and colon:
            headers[name.lower()] = value
    if url.username or url.password:
        login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
        headers["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return headers


def _header_text(variable: str, text: str) -> str:
    if not ((text := text.strip()).isascii() and text.isprintable()):
        raise SetupError(f"{variable} holds a character that an HTTP header cannot. Paste it again.")
    return text


def _proxy_for(url: SplitResult) -> str | None:
    """aiohttp can do this itself, but in a thread for each request, and without ALL_PROXY."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_is_named_by(entry.strip(), url) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_named_by(entry: str, url: SplitResult) -> bool:
    """An entry of NO_PROXY is `*`, a network, or a host or domain with or without a port."""
    host, name = url.hostname or "", entry.lower().rpartition("://")[2].lstrip("*.")
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name.strip("[]"), strict=False)
    return entry == "*" or any(f".{each}".endswith(f".{name}") for each in (host, f"{host}:{url.port}"))
