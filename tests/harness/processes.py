"""Starting, signalling and awaiting processes."""

import math
import os
import signal
import socket
import sys
import time
import uuid
from contextlib import suppress

import httpx2
import psutil

TOOLQ = [sys.executable, "-P", "-m", "toolq"]


def unique():
    return uuid.uuid4().hex[:12]


def until(check, seconds=45):
    """The first true value that `check` gives. A server that is not up yet counts as false."""
    give_up_at = time.monotonic() + seconds
    while True:
        with suppress(OSError, httpx2.TransportError):
            if value := check():
                return value
        assert time.monotonic() < give_up_at, f"still false after {seconds} s"
        time.sleep(0.03)


def free_port():
    """From below the range of outgoing ports, where nothing takes it while its server restarts."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def clean_environment():
    """Without the developer's own settings, which could point a test at a real service."""
    return {
        k: v for k, v in os.environ.items() if not k.startswith(("TOOLQ_", "OPENAI_", "OTEL_", "FLOWER_"))
    }


class LoggedProcess(psutil.Process):
    def log(self):
        return self.log_file.read_text()

    def signal_all(self, number):
        """The process and all below it, as when its machine dies or freezes."""
        if self.poll() is None:
            for member in [self, *self.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)

    def destroy(self):
        self.signal_all(signal.SIGKILL)
        self.wait()


class Process(LoggedProcess, psutil.Popen):
    def __init__(self, command, log, stdin=os.devnull, errors=None, **options):
        """It writes to the file `log`, and its errors too unless they have a file of their own."""
        self.log_file = log
        with open(stdin) as given, open(log, "a") as output, open(errors or log, "a") as error_output:
            super().__init__(
                command, stdin=given, stdout=output, stderr=error_output, start_new_session=True, **options
            )


class Fork(LoggedProcess):
    """A toolq command that was forked from a preloaded parent."""

    def __init__(self, parent, arguments, log, env, cwd, stdin=os.devnull, errors=None):
        self._preloaded, self.log_file, self.returncode = parent, log, None
        log.touch()
        super().__init__(parent.fork(arguments, env, cwd, [stdin, log, errors or log]))

    def poll(self):
        if self.returncode is None:
            self.returncode = self._preloaded.poll(self.pid)
        return self.returncode

    def wait(self, timeout=math.inf):
        until(lambda: self.poll() is not None, timeout)
        return self.returncode
