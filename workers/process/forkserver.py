"""The parent of a worker's tool processes: `python -m toolq.workers.process.forkserver SOCKET`.

It has toolq's own modules loaded, so a tool process starts at once and shares their memory. It forks one
for each socket that the worker sends, relays their output, and kills them all when the worker is gone.
"""

import gc
import os
import signal
import socket
import sys
import time
from contextlib import suppress

import psutil

from toolq import logs, tracing
from toolq.workers.process import family
from toolq.workers.process.protocol import Setup, receive
from toolq.workers.process.relay import Relay
from toolq.workers.process.serving import Loader, ignore_sigterm, serve

# For what an ended process left running to act on SIGTERM, as an MCP server's launcher does.
_GRACE_SECONDS = 1.0


class ForkServer:
    def __init__(self, control: socket.socket, relay: Relay) -> None:
        self._control, self._relay = control, relay
        # With --preload, the tools' modules may have started processes that are to live on.
        self._known = {child.pid for child in psutil.Process().children()}
        self._strays: dict[psutil.Process, float] = {}
        self._woken, self._wake = socket.socketpair()
        self._wake.setblocking(False)

    def await_fork(self) -> socket.socket:
        """Returns only in a new tool process, with its socket to the worker."""
        family.adopt_orphans()
        usual = signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wake.fileno())
        while True:
            is_waiting = self._strays or self._relay.holds_output
            ready = self._relay.wait([self._control, self._woken], _GRACE_SECONDS / 4 if is_waiting else None)
            self._relay.pass_on()
            if self._woken in ready or self._strays:
                with suppress(BlockingIOError):
                    self._woken.recv(4096, socket.MSG_DONTWAIT)
                self._clean_up()
            if self._control not in ready:
                continue
            handles: list[int] = []
            with suppress(ConnectionError):
                handles = socket.recv_fds(self._control, 1, 1)[1]
            if not handles:
                self._end_everything()
            sys.stdout.flush()
            sys.stderr.flush()
            if pid := os.fork():
                self._known.add(pid)
                os.close(handles[0])
                continue
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, usual)
            for each in (self._control, self._woken, self._wake):
                each.close()
            self._relay.capture()
            os.set_inheritable(handles[0], False)
            return socket.socket(fileno=handles[0])

    def _clean_up(self) -> None:
        """End whatever a dead tool process has left behind."""
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                if pid in self._known:
                    self._known.remove(pid)
                    family.kill_group(pid)
        now, seen = time.monotonic(), self._strays
        children = psutil.Process().children()
        self._strays = {child: seen.get(child, now) for child in children if child.pid not in self._known}
        for stray, since in self._strays.items():
            with suppress(psutil.Error):
                if since == now:
                    stray.terminate()
                elif now - since > _GRACE_SECONDS:
                    stray.kill()

    def _end_everything(self) -> None:
        for pid in self._known:
            family.kill_family(pid)
        self._known.clear()
        give_up_at = time.monotonic() + 3 * _GRACE_SECONDS
        while True:
            self._clean_up()
            self._relay.pass_on(is_last=True)
            if not (self._strays or self._relay.holds_output) or time.monotonic() >= give_up_at:
                os._exit(0)
            time.sleep(0.02)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv.pop()))
    control.set_inheritable(False)
    ignore_sigterm()
    setup: Setup = receive(control)
    sys.path[:] = setup.import_path
    logs.redact_printing(setup.settings)
    logs.configure(setup.settings)
    tracing.preload()
    loader = Loader(setup)
    relay = Relay(logs.secrets_of(setup.settings))
    gc.freeze()  # or each collection in a tool process would copy the shared pages
    serve(ForkServer(control, relay).await_fork(), loader, relay)


if __name__ == "__main__":
    main()
