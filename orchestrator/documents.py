"""JSON text with holes in it, where large values are still in the database."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from toolq.core import jsontext
from toolq.store.engine.large import LargeText, LargeValue, read_texts
from toolq.store.engine.store import Store

Part = str | LargeValue

# It never leaves this process, so no user's text can hold it.
_HOLE = secrets.token_hex(16)


@dataclass(frozen=True, slots=True)
class Document:
    parts: list[Part]

    @classmethod
    def of(cls, view: Any) -> Self:
        with suppress(TypeError):  # most views have no large value
            return cls([jsontext.dumps(view)])
        large: list[list[Part]] = []

        def hole_for(value: object) -> str:
            if isinstance(value, LargeText):
                large.append([json.dumps(value.opening)[:-1], value.rest, '"'])
            elif isinstance(value, LargeValue):
                large.append([value])
            else:
                raise TypeError(f"{type(value).__name__} is not JSON")
            return _HOLE

        text = json.dumps(
            view, separators=(",", ":"), allow_nan=False, check_circular=False, default=hole_for
        )
        first, *rest = text.split(f'"{_HOLE}"')
        parts: list[Part] = [first]
        for value, following in zip(large, rest, strict=True):
            parts += [*value, following]
        return cls(parts)

    @property
    def size(self) -> int:
        """In bytes, since it is all ASCII."""
        return sum(map(len, self.parts))

    @property
    def has_holes(self) -> bool:
        return any(isinstance(part, LargeValue) for part in self.parts)

    def split(self, size: int) -> Iterator["Document"]:
        """Yield the same text in pieces of at most this size."""
        if 0 < self.size <= size:
            yield self
            return
        piece: list[Part] = []
        room = size
        for part in self.parts:
            taken = 0
            while taken < len(part):
                piece.append(part[taken : taken + room])
                taken, room = taken + len(piece[-1]), room - len(piece[-1])
                if not room:
                    yield Document(piece)
                    piece, room = [], size
        if piece:
            yield Document(piece)

    def read(self, store: Store) -> str:
        """Return the whole text. Raises `ValueGone` if a part of it has been deleted."""
        large = [part for part in self.parts if isinstance(part, LargeValue)]
        texts = iter(read_texts(store, large) if large else ())
        return "".join(part if isinstance(part, str) else next(texts) for part in self.parts)
