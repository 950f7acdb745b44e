"""JSON and server-sent events, as they pass to and from a server that nobody has validated."""

import codecs
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from toolq.core.jsontext import well_formed
from toolq.core.numbers import read_float

MAX_DEPTH = 64


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested more than {MAX_DEPTH} levels deep")


def _integer(digits: str) -> float:
    try:
        return int(digits)
    except ValueError:  # more digits than Python converts, so out of range as 1e999 is
        return math.inf


_decode = json.JSONDecoder(parse_int=_integer, parse_float=read_float).decode
_encode = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False
).encode


def parse(text: str) -> Any:
    """The value, which is not yet `cleaned`. Raises `ValueError`."""
    try:
        return from_json(text)  # It is three times as fast, but refuses a lone surrogate or a huge number.
    except (ValueError, TypeError):
        return parse_carefully(text)


def parse_carefully(text: str) -> Any:
    """As `parse`, but it marks each number that it had to round."""
    try:
        return _decode(text)
    except RecursionError:
        raise TooDeep from None


def parse_or_none(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return None


def cleaned(value: Any, levels: int = MAX_DEPTH) -> Any:
    """The value with no lone surrogate and no non-finite number. Raises `TooDeep`."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if not isinstance(value, dict | list):
        return value
    if not levels:
        raise TooDeep
    if isinstance(value, list):
        return [cleaned(item, levels - 1) for item in value]
    return {well_formed(key): cleaned(item, levels - 1) for key, item in value.items()}


def dump(value: Any) -> bytes:
    """JSON that a provider accepts: they refuse a lone surrogate even as an escape."""
    text = _encode(value)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return well_formed(text).encode()


def body_with(fields: dict[str, Any], key: str, items: list[bytes]) -> bytes:
    """The JSON of `fields`, with one more that lists items which are JSON already."""
    return b'%b,"%b":[%b]}' % (dump(fields)[:-1], key.encode(), b",".join(items))


def joined(pieces: list[str]) -> str:
    """Streamed pieces as one text. A server may cut between the halves of a surrogate pair."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_dicts(value: Any) -> list[dict[str, Any]]:
    """The objects in a list, or the one object that was sent in place of a list."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) and value else []


class EventDecoder:
    """Server-sent events from bytes cut anywhere. An event is its name and its data, parsed if JSON.

    The SDK's decoder waits for a blank line after each event, which some servers never send.
    """

    _LINE_END = re.compile(r"\r\n|\r|\n")

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8-sig")("replace").decode
        self._line: list[str] = []
        self._after_return = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        text = self._decode(chunk)
        if text:
            rest_of_line_end = self._after_return and text[0] == "\n"
            self._after_return = text[-1] == "\r"
            text = text[rest_of_line_end:]
        *lines, rest = self._LINE_END.split(text) if "\r" in text else text.split("\n")
        if lines:
            lines[0] = "".join([*self._line, lines[0]])
            self._line.clear()
        self._line.append(rest)
        for line in lines:
            field, _, value = line.partition(":")
            if field == "event":
                self._name = value.strip()
            elif field in ("data", "error") and value.strip():  # llama.cpp has an `error` field
                self._name = field if field == "error" else self._name
                self._data.append(value)
                if len(self._data) == 1 and (data := parse_or_none(value)) is not None:
                    yield self._event(data)
                elif value.strip() == "[DONE]":
                    self._data.pop()
                    yield from self._flush()
                    yield "", "[DONE]"
            elif line.startswith("{"):  # an error's body, written into a stream that had begun
                yield "", parse_or_none(line)
            elif not line:
                yield from self._flush()

    def _flush(self) -> Iterator[tuple[str, Any]]:
        if self._data:
            text = "\n".join(self._data).strip()
            data = parse_or_none(text)
            yield self._event(text if data is None else data)
        self._name = ""

    def _event(self, data: Any) -> tuple[str, Any]:
        name, self._name, self._data = self._name, "", []
        return name, data
