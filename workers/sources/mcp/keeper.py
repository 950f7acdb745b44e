"""Runs a stdio server, and ends it with all that it started once it exits or its owner is gone.

The SDK starts a server in a session of its own, where the signal that kills a timed-out tool's process
group does not reach it. So the SDK starts this script instead:

    keeper.py OWNER_PID REDACTION COMMAND ARG...

It uses only the standard library, to start fast and stay small. REDACTION is the path of toolq's module
of that name, with which it takes secrets out of the server's standard error.
"""

import contextlib
import ctypes
import glob
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from typing import IO

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36
_LONGEST_LINE = 2**20
SECRETS = "_TOOLQ_SECRETS"
"""A variable with a JSON list of more secrets to mask. The server does not inherit it."""


def keep(owner: int, redaction: str, command: list[str]) -> None:
    if sys.platform == "linux":  # descendants that leave the process group then fall to this process
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    secrets = json.loads(os.environ.pop(SECRETS))
    try:
        server = subprocess.Popen(command, stderr=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"{command[0]} cannot be started: {error.strerror}.")
    # With these open here too, the owner would not see the server's pipes close when it dies.
    os.close(0)
    os.close(1)
    relay = threading.Thread(target=_relay, args=(server.stderr, redaction, secrets), daemon=True)
    relay.start()

    while not signals and os.getppid() == owner and server.pid not in _reaped():
        time.sleep(_POLL_SECONDS)

    os.killpg(0, signal.SIGTERM)  # first, so that a launcher such as `docker run` can pass it on
    deadline = time.monotonic() + _GRACE_SECONDS
    while _has_children() and time.monotonic() < deadline:
        time.sleep(0.01)
    deadline += _GRACE_SECONDS
    while (children := _children()) and time.monotonic() < deadline:
        for child in children:
            with contextlib.suppress(OSError):
                os.kill(child, signal.SIGKILL)
        _reaped()
    relay.join(_GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _relay(output: IO[bytes], redaction: str, secrets: list[str]) -> None:
    redacted_output = runpy.run_path(redaction)["redacted_output"]
    # A secret of several lines, such as a private key, comes here one line at a time.
    secrets = [line for secret in secrets for line in secret.splitlines()]
    while line := output.readline(_LONGEST_LINE):
        with contextlib.suppress(OSError):  # the server must not block on a pipe that nobody reads
            sys.stderr.buffer.write(redacted_output(line, secrets))
            sys.stderr.buffer.flush()


def _reaped() -> list[int]:
    ended = []
    with contextlib.suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            ended.append(pid)
    return ended


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _children() -> list[int]:
    """Returns this process's children, or none on a system with no /proc."""
    children = []
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(path.split("/")[2]))
    return children


if __name__ == "__main__":
    keep(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
