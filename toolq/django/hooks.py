"""What each of a worker's tool processes imports before the tools."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import django
from django.db import connections

from toolq.django.call_scope import Calls
from toolq.django.conf import IMPORT_PATH

sys.path[:0] = [folder for folder in json.loads(os.environ.get(IMPORT_PATH, "[]")) if folder not in sys.path]
django.setup()


def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    _disconnect()
    return Calls().wrap(function)


def _disconnect() -> None:
    """Importing may have opened a connection, and a worker that preloads is about to fork."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if hasattr(connection, "close_pool"):  # a pool keeps its sockets open, for every fork to share
            connection.close_pool()
