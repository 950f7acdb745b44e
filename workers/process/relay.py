"""Redacts what C code, or a program that a tool starts, writes to standard output and error.

Tool processes write into pipes, and the fork server reads them. So killing a tool loses none of its output.
"""

import os
import re
import select
import socket
import time
from collections.abc import Iterable
from contextlib import suppress

from toolq.core.redaction import redacted_output, secrets_in, unfinished_secret

_UNFINISHED_LINE_SECONDS = 1.0
_LONGEST_LINE = 2**20
# A line of JSON is redacted by itself, so that it stays valid. Other lines are faster done together.
_JSON_LINE = re.compile(rb"^(\{.*\n)", re.MULTILINE)


class Pipe:
    """Tool processes keep its reading end too, so that the fork server's death sends no program a SIGPIPE."""

    def __init__(self) -> None:
        self._reading_end, self.writing_end = os.pipe()
        os.set_blocking(self._reading_end, False)
        self.unfinished_line = b""
        self._read_at = 0.0

    def fileno(self) -> int:
        return self._reading_end

    def read_lines(self, is_last: bool, secrets: Iterable[str] = ()) -> bytes:
        """An unfinished line is held back for a moment. An end that may begin a secret waits for more."""
        data = self.unfinished_line
        with suppress(BlockingIOError):
            data += os.read(self._reading_end, _LONGEST_LINE)
            self._read_at = time.monotonic()
        is_stale = time.monotonic() - self._read_at >= _UNFINISHED_LINE_SECONDS
        if is_last:
            end = len(data)
        elif data and (is_stale or len(data) > _LONGEST_LINE):
            data = _redacted(data, secrets)  # first, or the cut could fall inside a whole secret
            end = len(data) - len(unfinished_secret(data, secrets))
        else:
            end = data.rfind(b"\n") + 1
        self.unfinished_line = data[end:]
        return data[:end]


class Relay:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = _lines_of([*secrets, *secrets_in(os.environ)])
        self._more_secrets, self._outputs = Pipe(), {1: Pipe(), 2: Pipe()}
        self._unwritten = dict.fromkeys(self._outputs, b"")

    @property
    def holds_output(self) -> bool:
        return any(self._unwritten.values()) or any(pipe.unfinished_line for pipe in self._outputs.values())

    def capture(self) -> None:
        """Send this tool process's output to the fork server from now on."""
        for descriptor, pipe in self._outputs.items():
            os.dup2(pipe.writing_end, descriptor)

    def send_new_secrets(self) -> None:
        """Tell the fork server of the variables that this process's imports have set, as from a file."""
        for line in _lines_of(secrets_in(os.environ)) - self._secrets:
            os.write(self._more_secrets.writing_end, os.fsencode(f"{line}\n"))

    def wait(self, sockets: list[socket.socket], timeout: float | None) -> list[socket.socket]:
        """Wait for one of the sockets, or for output that can be passed on. Returns the readable sockets."""
        behind = [descriptor for descriptor, rest in self._unwritten.items() if rest]
        pipes = (pipe for descriptor, pipe in self._outputs.items() if descriptor not in behind)
        sources: list[socket.socket | Pipe] = [*sockets, self._more_secrets, *pipes]
        ready = select.select(sources, behind, [], timeout)[0]
        return [each for each in sockets if each in ready]

    def pass_on(self, *, is_last: bool = False) -> None:
        """A log that is not read holds up the tools that write to it, but never the fork server."""
        outputs = {
            descriptor: pipe.read_lines(is_last, self._secrets)
            if is_last or not self._unwritten[descriptor]
            else b""
            for descriptor, pipe in self._outputs.items()
        }
        # The secrets are read last, so that they include all that were sent before this output.
        self._secrets |= _lines_of([os.fsdecode(self._more_secrets.read_lines(is_last))])
        for descriptor, output in outputs.items():
            safe = _redacted(output, self._secrets)
            self._unwritten[descriptor] = _write_what_fits(descriptor, self._unwritten[descriptor] + safe)


def _redacted(output: bytes, secrets: Iterable[str]) -> bytes:
    return b"".join(redacted_output(piece, secrets) for piece in _JSON_LINE.split(output) if piece)


def _write_what_fits(descriptor: int, data: bytes) -> bytes:
    """Returns the rest. Each write ends with a line if it can, since other processes share the log."""
    try:
        while data and select.select([], [descriptor], [], 0)[1]:
            most = len(data) if os.path.isfile(descriptor) else select.PIPE_BUF
            data = data[os.write(descriptor, data[: data.rfind(b"\n", 0, most) + 1 or most]) :]
    except OSError:  # a log that has been closed must not stop the worker
        return b""
    return data


def _lines_of(secrets: Iterable[str]) -> set[str]:
    """A secret of several lines, such as a private key, may be written one line at a time."""
    return {line for secret in secrets for line in secret.splitlines()}
