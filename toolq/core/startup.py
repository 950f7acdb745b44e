"""Makes the imports at a process's start quicker."""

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
