"""Turns what a tool returned into plain JSON data, and stops as soon as that is too large."""

import dataclasses
import math
import sys
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Mapping, MappingView
from contextlib import aclosing, closing
from types import GeneratorType
from typing import Any

from pydantic_core import to_jsonable_python

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.files import CallFiles, File, describe_returned, ids_in
from toolq.core.outcome import Effect, Failure, Outcome, Success, Verdict
from toolq.workers.sources.failures import describe, type_of

_LONGEST_INTEGER_BITS = 14_000  # Python neither writes nor reads an integer of over 4,300 digits
_SEQUENCES: Any = (list, tuple, set, frozenset, range, deque, MappingView, Iterator)


def outcome_of(value: Any, max_bytes: float = math.inf) -> Outcome:
    """Converts a result. A generator runs the tool's code, so its exceptions reach the caller."""
    converter = _Converter(max_bytes)
    try:
        if not isinstance(value, GeneratorType):
            return Success(converter.convert(value))
        with closing(value):
            return Success([converter.convert(item) for item in value])
    except _BadResult as error:
        return error.failure(finished=not isinstance(value, GeneratorType))


async def outcome_of_async(items: AsyncGenerator[Any, None], max_bytes: float = math.inf) -> Outcome:
    converter = _Converter(max_bytes)
    try:
        async with aclosing(items):
            return Success([converter.convert(item) async for item in items])
    except _BadResult as error:
        return error.failure(finished=False)


def within_limit(outcome: Verdict, most: int) -> Verdict:
    """Turns a success into a failure if the text that the model would get is over `most` bytes."""
    if not isinstance(outcome, Success):
        return outcome
    if (size := len((outcome.text or jsontext.for_model(outcome.value)).encode())) <= most:
        return outcome
    message = f"The tool ran, but its result of {size:,} bytes is over TOOLQ_MAX_RESULT_BYTES ({most:,})."
    return Failure(Code.TOOL_FAILED, message, effect=Effect.DONE)


def with_files(outcome: Verdict, files: CallFiles, most: int) -> Verdict:
    """Gives a success the files that are in it, or turns it into a failure if one is over `most` bytes."""
    if not (isinstance(outcome, Success) and files.returned):
        return outcome
    shown = set(ids_in({"value": outcome.value, "text": outcome.text}))
    returned = tuple(each for each in files.returned.values() if each.id in shown)
    sizes = {each.id: len(each.file.data) for each in returned}
    if (size := max(sizes.values(), default=0)) > most:
        message = f"The tool ran, but its file of {size:,} bytes is over TOOLQ_MAX_FILE_BYTES ({most:,})."
        return Failure(Code.TOOL_FAILED, message, effect=Effect.DONE)
    return dataclasses.replace(outcome, files=sizes or None, unstored=returned)


class _NoJsonForm(Exception):
    """toolq wrote its message, so unlike any other exception's it may reach the model."""


class _BadResult(Exception):
    def failure(self, finished: bool) -> Failure:
        message = f"The tool ran, but {self}" if finished else f"The tool was stopped, because {self}"
        detail = f"{message} {describe(self.__cause__)}" if self.__cause__ else None
        effect = Effect.DONE if finished else Effect.UNKNOWN
        return Failure(Code.TOOL_FAILED, message, effect=effect, detail=detail)


class _Converter:
    """Counts no more bytes than the JSON will have, so a result within the limit always passes."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes, self._bytes = max_bytes, -2  # the outermost value has no separator

    def convert(self, value: Any) -> Any:
        try:
            return self._plain(value)
        except Exception as error:
            if self._bytes > self._max_bytes:
                raise _BadResult(
                    f"its result is over TOOLQ_MAX_RESULT_BYTES ({self._max_bytes:,})."
                ) from None
            cause = None
            if isinstance(error, RecursionError):
                reason = "it holds itself, or is nested too deeply"
            elif isinstance(error, _NoJsonForm):
                reason = str(error)
            else:
                reason, cause = type_of(error), error
            raise _BadResult(
                f"its result, of type {type(value).__name__}, cannot be written as JSON ({reason}). "
                "It should return text, numbers, lists, dicts, dataclasses or Pydantic models, "
                "and binary data as a toolq.File."
            ) from cause

    def _plain(self, value: Any) -> Any:
        """Walks containers itself, as Pydantic keeps NaN, refuses lone surrogates and reads without end."""
        kind = type(value)
        if kind is str:
            self._count(len(value))
            return value
        if kind is int or kind is bool or value is None:
            if value and value.bit_length() > _LONGEST_INTEGER_BITS:
                raise _NoJsonForm("an integer has too many digits")
            self._count(1 + (value or 0).bit_length() // 5)
            return value
        if isinstance(value, float):
            self._count(3)
            return float(value) if math.isfinite(value) else None
        if kind is dict:
            self._count(0)
            return {self._plain(_key(key)): self._plain(item) for key, item in value.items()}
        if kind is list or (isinstance(value, _SEQUENCES) and not _has_serializer(value)):
            self._count(0)
            return [self._plain(item) for item in value]
        if (builtin := _as_builtin(value)) is value:
            builtin = to_jsonable_python(value, fallback=_fallback)
        return self._plain(builtin)

    def _count(self, size: int) -> None:
        self._bytes += size + 2  # with its separator
        if self._bytes > self._max_bytes:
            raise OverflowError


def _key(key: Any) -> str:
    if type(key) is not str:
        parts = tuple(map(_as_builtin, key)) if type(key) is tuple else _as_builtin(key)
        (key,) = to_jsonable_python({parts: None})
    return str(key)


def _has_serializer(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_serializer__")


def _fallback(value: Any) -> Any:
    """Converts a value that Pydantic finds inside a model and cannot serialize."""
    if (builtin := list(value) if isinstance(value, _SEQUENCES) else _as_builtin(value)) is value:
        raise _NoJsonForm(f"{type(value).__name__} has no JSON form")
    return builtin


def _as_builtin(value: Any) -> Any:
    """The value as one of Python's own types, or else itself."""
    if _has_serializer(value) or isinstance(value, type):
        return value
    if isinstance(value, File):
        return describe_returned(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    # A library that the tool has not imported made none of its values.
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        if value.dtype.str.endswith("[ns]"):  # or a time would become an integer
            value = value.astype(value.dtype.str.replace("[ns]", "[us]"))
        return value.tolist()
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame | pandas.Series):
            return _from_pandas(value)
    if (lazy := sys.modules.get("django.utils.functional")) and isinstance(value, lazy.Promise):
        return str(value)
    if orm := sys.modules.get("django.db.models"):
        if isinstance(value, orm.QuerySet):
            return list(value)
        if isinstance(value, orm.Model):
            raise _NoJsonForm(
                f"name the fields of {type(value).__name__} that the model may read, with values()"
            )
    for method in ("to_dicts", "to_pylist", "to_list", "tolist"):  # Polars, Arrow and other arrays
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def _from_pandas(table: Any) -> Any:
    """The index is kept unless it only numbers the rows: after a `groupby`, it says what each row is."""
    if table.index.names == [None] and table.index.dtype.kind == "i":
        return table.tolist() if table.ndim == 1 else table.to_dict("records")
    if table.ndim == 1 and table.index.is_unique:
        return table.to_dict()
    return table.reset_index(allow_duplicates=True).to_dict("records")
