"""Keeping track of the processes that a tool starts, and killing them."""

import ctypes
import os
import signal
import sys
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """On Linux, makes this process the parent of any descendant that daemonises, so that it can be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_family(pid: int) -> None:
    """Kill a process's group, and any of its descendants that have left the group."""
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    kill_group(pid)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def count_zombies() -> int:
    """Counts ended children without reaping them, since the tool may still ask for their exit status."""
    try:
        if sys.platform != "linux" or not os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return 0
        return sum(child.status() == psutil.STATUS_ZOMBIE for child in psutil.Process().children())
    except (ChildProcessError, psutil.Error):
        return 0


def is_stopped(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    except psutil.Error:
        return False
