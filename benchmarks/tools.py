"""The tools that the benchmarks' workers serve. Each result starts with a sum, which is checked."""

import asyncio
import os
import time

from toolq import tool


@tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@tool
def slow_add(a: int, b: int, seconds: float) -> int:
    """Add two integers, after a wait like one for another service."""
    time.sleep(seconds)
    return a + b


@tool(isolated=False)
async def shared_add(a: int, b: int, seconds: float = 0) -> int:
    """Add two integers in the shared process, after any wait."""
    if seconds:
        await asyncio.sleep(seconds)
    return a + b


@tool(max_concurrency=4)
def limited_add(a: int, b: int) -> int:
    """Add two integers, a few calls at a time."""
    return a + b


@tool(approval=True)
def approved_add(a: int, b: int) -> int:
    """Add two integers, if a person agrees."""
    return a + b


@tool
def padded_add(a: int, b: int, size: int) -> str:
    """Add two integers, and fill the result to a size with text that does not repeat."""
    return f"{a + b} {os.urandom(size // 2).hex()}"[:size]
