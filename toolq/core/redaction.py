"""Takes secrets out of text that toolq did not write, such as an exception's or a library's log line.

It imports only the standard library, because the keeper of a stdio MCP server runs it too.
"""

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

# A shorter value is a flag or a local server's placeholder, and masking "none" would only garble the text.
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(
    r"secret|passw|passphrase|credential|(key|token|[_-]pass|[_-]pwd|auth|authorization|cookie)s?(?![a-z])",
    re.IGNORECASE,
)
# A quote or a bracket may close the address, so it is part of the address only where more follows.
_REST = r"""(?:[^\s'"<>),]|['"),]+(?=[^\s'"<>),:.]))*"""
_SECRET_PARTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A URL's login. The password may hold any character, but a port is no password.
        r"(://)(?:[^\s/:@]{0,200}:(?!\d+/)[^\s]{0,500}|[^\s/?#]{1,500})(?=@(?:[\w\[/.%-]|$))",
        # All that follows a URL's host.
        rf"""(://[^\s/?#'"<>]{{0,1000}}[/?#])(?=[^\s'"<>),]){_REST}""",
        # urllib3, requests and HTTP servers quote a path without its host.
        rf"""(\burl[:= ] ?['"]?[\w.:-]{{0,255}}/(?!/)|\b(?-i:GET|HEAD|POST|PUT|PATCH|DELETE) /){_REST}""",
        rf"(\)': /|\bRedirecting /| -> /){_REST}",
        r"""((?<![^\s'"(])/)(?=[^\s?'"(]{0,2000}\?[\w.%-]{1,100}=)""" + _REST,
        r"(\bBearer\s|\bAuthorization\W{1,6}(?:b')?(?:Basic|Token)\s)[\w.~+/=|:-]+",
        # Some versions of redis-py list a connection's options in an error, and libpq takes this form.
        r"([(, ]password=)[^\s,)]+",
    )
]


def secrets_in(variables: Mapping[str, str]) -> list[str]:
    """Returns the values of the variables, or headers, whose names say that they are secret."""
    return [value for name, value in variables.items() if _SECRET_NAME.search(name)]


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """Cuts each URL to its host, and masks bearer tokens, `secrets` and the environment's secrets."""
    return _masked(text, _spellings(secrets))


def redacted_value(value: Any, secrets: Iterable[str] = ()) -> Any:
    """Returns a copy of nested dicts and lists, with each text in them redacted."""
    spellings = _spellings(secrets)

    def copy(item: Any) -> Any:
        if isinstance(item, dict):
            return {copy(name): copy(each) for name, each in item.items()}
        if isinstance(item, list):
            return [copy(each) for each in item]
        return _masked(item, spellings) if isinstance(item, str) else item

    return copy(value)


def redacted_output(data: bytes, secrets: Iterable[str] = ()) -> bytes:
    """Redacts what a program writes. A line of JSON stays valid, because a log's reader may parse it."""
    if data.startswith(b"{") and data.endswith(b"\n"):
        with suppress(ValueError, RecursionError):
            safe = redacted_value(record := json.loads(data), secrets)
            return data if safe == record else f"{json.dumps(safe)}\n".encode()
    return redacted(data.decode(errors="surrogateescape"), secrets).encode(errors="surrogateescape")


def unfinished_secret(data: bytes, secrets: Iterable[str] = ()) -> bytes:
    """Returns the end of an unfinished line, if the next write could make a secret of it."""
    if data.endswith(b"\n"):
        return b""
    spellings = (each.encode(errors="replace") for each in _spellings(secrets))
    starts = (each[:length] for each in spellings for length in range(1, min(len(each), len(data) + 1)))
    return max(filter(data.endswith, starts), key=len, default=b"")


def _spellings(secrets: Iterable[str]) -> list[str]:
    values = {value.strip() for value in (*secrets, *secrets_in(os.environ))}
    return [
        spelling
        for value in sorted(values, key=len, reverse=True)
        if len(value) >= _SHORTEST_SECRET
        for spelling in dict.fromkeys(
            (
                value,
                repr(value)[1:-1],
                repr(value.encode(errors="replace"))[2:-1],
                json.dumps(value)[1:-1],
                json.dumps(value, ensure_ascii=False)[1:-1],
                quote(value, safe="", errors="replace"),
            )
        )
    ]


def _masked(text: str, spellings: list[str]) -> str:
    for spelling in spellings:
        text = text.replace(spelling, "***")
    for pattern in _SECRET_PARTS:
        text = pattern.sub(r"\1***", text)
    return text
