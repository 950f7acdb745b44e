"""Reading what people type or pipe into a command. A `ValueError` here is shown as bad usage."""

import getpass
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolq.core import jsontext
from toolq.core.files import File
from toolq.core.numbers import EXACT_DIGITS, Rounded


def text_of(given: str) -> str:
    """The text itself, or standard input for `-`."""
    return decode(sys.stdin.buffer.read(), "Standard input") if given == "-" else given


def json_object(text: str, what: str) -> dict[str, Any]:
    value = _json(text, what)
    if not isinstance(value, dict):
        raise ValueError(f'{what} must be a JSON object, such as {{"amount": 20}}.')
    if _has_rounded_number(value):
        raise ValueError(
            f"{what} has a number with more than {EXACT_DIGITS} digits. Put it in quotes, or shorten it."
        )
    return value


def _has_rounded_number(value: Any) -> bool:
    """The API would get only the rounded number, and could not tell."""
    if isinstance(value, dict | list):
        return any(map(_has_rounded_number, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Rounded)


def json_file(path: Path) -> dict[str, Any]:
    try:
        return json_object(decode(path.read_bytes(), str(path)), str(path))
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}.") from None


def file_at(path: Path) -> File:
    try:
        return File.from_path(path)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}.") from None


def outcome(result: str | None, error: str | None) -> dict[str, Any]:
    if (result is None) == (error is None):
        raise ValueError("Give either --result or --error.")
    if result is None:
        return {"error": error}
    text = text_of(result)
    try:
        return {"result": _json(text, "--result")}
    except ValueError:
        # Mistyped JSON must not pass for text: a decision cannot be taken back.
        if text.lstrip().startswith(("{", "[", '"')):
            raise
        return {"result": text}


def decider(by: str | None) -> str | None:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return by or getpass.getuser()
    return None


def _json(text: str, what: str) -> Any:
    try:
        return jsontext.parse(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}.") from None


def decode(data: bytes, what: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{what} is not UTF-8 text. Save it again as UTF-8.") from None
