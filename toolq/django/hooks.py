"""What each of a worker's tool processes imports before the tools."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import django
from django.db import connections

from toolq.django.calls import Calls
from toolq.django.conf import IMPORT_PATH

sys.path[:0] = [folder for folder in json.loads(os.environ.get(IMPORT_PATH, "[]")) if folder not in sys.path]
django.setup()


def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    connections.close_all()  # importing may have opened one, and a worker that preloads is about to fork
    return Calls().wrap(function)
