"""The limits on a reply, which are applied to its bytes before they are parsed."""

from toolq.orchestrator.providers.types import ModelFailure

# A stream wraps each token in an event of its own, so it may be this many times a whole reply's limits.
_STREAM_ALLOWANCE = 8


class ReplySize:
    def __init__(self, max_bytes: int, max_values: int) -> None:
        self._max_bytes, self._max_values = max_bytes, max_values
        self.bytes = self._values = 0

    def add(self, chunk: bytes, *, is_stream: bool) -> None:
        """Raises `ModelFailure` once the reply is past a limit."""
        self.bytes += len(chunk)
        # Marks inside strings count too, since a call's arguments are JSON in a string.
        self._values += len(chunk) - len(chunk.translate(None, b",[{"))
        allowance = _STREAM_ALLOWANCE if is_stream else 1
        if self.bytes > self._max_bytes * allowance:
            raise _too_large("TOOLQ_MAX_REPLY_BYTES", self._max_bytes)
        if self._values > self._max_values * allowance:
            raise _too_large("TOOLQ_MAX_REPLY_VALUES", self._max_values)


def _too_large(setting: str, most: int) -> ModelFailure:
    return ModelFailure(f"The model server sent a reply that is past {setting} ({most:,}).")
