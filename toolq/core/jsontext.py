"""JSON as toolq stores and sends it."""

import hashlib
import json
import math
import re
from typing import Any

from toolq.core.numbers import read_float

# ASCII only, so that NUL and lone surrogates, which PostgreSQL and UTF-8 refuse, stay escapes.
dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_dumps_sorted = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_decoder = json.JSONDecoder()
loads = _decoder.decode

_SURROGATE = re.compile("[\ud800-\udfff]")


def loads_stored(text: str) -> Any:
    """Read what `dumps` wrote. For a short value, `loads` spends most of its time looking for white space."""
    return _decoder.raw_decode(text)[0]


def parse(text: str | bytes | bytearray) -> Any:
    """Read JSON from outside. Raises `ValueError`, for NaN and infinities too, which `dumps` refuses."""
    return json.loads(text, parse_float=_finite, parse_constant=_finite)


def _finite(text: str) -> float:
    if not math.isfinite(number := read_float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return number


def well_formed(text: str) -> str:
    """Replace each lone surrogate, for readers that insist on valid Unicode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def for_model(value: Any) -> str:
    """Return a string as it is, and anything else as JSON that leaves non-ASCII text readable."""
    return well_formed(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def fingerprint(*values: Any) -> str:
    """Hash JSON values so that key order does not matter, and 1 equals 1.0."""
    return hashlib.sha256(_dumps_sorted(_canonical(values)).encode()).hexdigest()[:40]


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(text: str) -> str:
    """Return a short hash, for telling whether two texts are the same."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def deeper_than(value: Any, levels: int) -> bool:
    """Whether objects and lists are nested more than so many levels."""
    layer = [value]
    for _ in range(levels + 1):
        containers = [item for item in layer if isinstance(item, dict | list)]
        if not containers:
            return False
        layer = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return True
