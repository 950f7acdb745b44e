"""Fixtures that write modules of tools, and load them."""

import sys
import textwrap

import pytest

from toolq.workers.sources.loading import load_tools

HEADER = """\
import asyncio, dataclasses, datetime, decimal, enum, functools, math, sys, uuid
from typing import *
from pydantic import BaseModel, ConfigDict, Field
from toolq import ToolContext, ToolError, tool
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a module in a new working folder, and forgets afterwards what was imported from there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, code="", header=HEADER):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + textwrap.dedent(code), encoding="utf-8")
        return name

    earlier = dict(sys.modules)
    yield write
    for name, module in [each for each in sys.modules.copy().items() if earlier.get(each[0]) is not each[1]]:
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture(params=["", "from __future__ import annotations\n"], ids=["eager", "postponed"])
def load(request, write):
    """Loads the tools in some code, with annotations evaluated at once and then with them postponed."""
    return lambda code: load_tools([write("shop_tools.py", code, request.param + HEADER)])
