"""Child processes that cannot outlive this one, and ports for them."""

import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from secrets import randbelow

from toolq.core.errors import SetupError
from toolq.network import bind

HOST = "127.0.0.1"
# -P, or a user's queue.py in the working folder would take the place of the standard one.
PYTHON = (sys.executable, "-P")
POLL_SECONDS = 0.03

_KEEPER = Path(__file__).with_name("keeper.py")


class Child:
    def __init__(
        self, name: str, command: Sequence[str], env: Mapping[str, str], folder: Path, log: Path | None
    ) -> None:
        """It runs in `folder`. With no `log`, its output joins this process's."""
        self.name, self._log = name, log
        output = log.open("wb") if log else None
        # A session of its own keeps a terminal's Ctrl-C from it, so that the parts stop in order.
        self._keeper = subprocess.Popen(
            [*PYTHON, _KEEPER, *command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=env,
            start_new_session=True,
        )
        if output:
            output.close()

    @property
    def running(self) -> bool:
        return self._keeper.poll() is None

    def require_running(self) -> None:
        if not self.running:
            output = self._log.read_text(errors="replace")[-2000:].rstrip() if self._log else None
            where = "Its output is above." if output is None else f"It wrote:\n{output}"
            raise SetupError(f"{self.name} stopped, with status {self._keeper.returncode}. {where}")

    def send(self, number: signal.Signals) -> None:
        assert self._keeper.stdin is not None
        with suppress(BrokenPipeError, ValueError):  # it has ended
            self._keeper.stdin.write(bytes([number]))

    def kill(self) -> None:
        """Returns once it is gone, with all that it started."""
        assert self._keeper.stdin is not None
        self.send(signal.SIGKILL)
        self._keeper.stdin.close()
        self._keeper.wait()


def ask_to_stop(children: Sequence[Child], number: signal.Signals, seconds: float) -> None:
    """Signal them all, and wait at most so long for them to end."""
    for child in children:
        child.send(number)
    give_up_at = time.monotonic() + seconds
    while any(child.running for child in children) and time.monotonic() < give_up_at:
        time.sleep(POLL_SECONDS)


def free_port() -> int:
    """From below the range of outgoing ports, where no connection takes it before its server does."""
    for _ in range(100):
        port = 10_000 + randbelow(20_000)
        with suppress(SetupError), bind(HOST, port):
            return port
    raise SetupError(f"No port on {HOST} can be listened on. Check that the loopback interface is up.")
