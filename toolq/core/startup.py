"""Keeps the garbage collector from slowing a server, as it starts and as it works."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Holds garbage collection off, since it would take a third of the time and find next to nothing.

    What has been loaded stays for good, so later collections leave it out too.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def tune_collector() -> None:
    """Call it once a server has loaded. It is not for a process that runs users' code.

    A batch holds thousands of objects for a few milliseconds, and by default every 700 start a search for
    cycles among them. Old objects are searched about as often as by default, so large garbage goes as soon.
    """
    gc.freeze()
    gc.set_threshold(10_000, 2, 2)
