"""What `dev` and `demo` share as commands in a terminal."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from toolq.cli.terminal import Part, console, line
from toolq.settings import Settings, load_settings

MODEL_ADVICE = {
    "OpenAI": "OPENAI_API_KEY=sk-...",
    "Claude": "TOOLQ_MODEL_API=anthropic ANTHROPIC_API_KEY=sk-ant-... TOOLQ_MODEL=claude-sonnet-5-5",
    "Ollama": "OPENAI_BASE_URL=http://localhost:11434/v1 TOOLQ_MODEL=a-pulled-model",
    "llama.cpp": "OPENAI_BASE_URL=http://localhost:8080/v1",
    "vLLM": "OPENAI_BASE_URL=http://localhost:8001/v1 TOOLQ_MODEL=the-served-model",
}


def say(*parts: Part) -> None:
    with suppress(OSError):  # the terminal has closed
        console().print(line(*parts), soft_wrap=True)


def own_settings(command: str) -> Settings:
    """The user's settings, less the database and the broker, which may be production's."""
    found = [name for name in ("TOOLQ_DATABASE_URL", "TOOLQ_BROKER_URL") if os.environ.pop(name, "").strip()]
    if found:
        note = f"Not using {' or '.join(found)}: toolq {command} brings its own database and broker."
        say((note, "yellow"))
    return load_settings()


class _Stop(KeyboardInterrupt):
    """Once a plain one has passed through an `exec`, Python exits by SIGINT even if it is caught."""


def _stop(*_: object) -> None:
    raise _Stop


@contextmanager
def ending_like_ctrl_c() -> Iterator[None]:
    """SIGTERM and a closed terminal raise `KeyboardInterrupt` too, so that they clean up as well."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, _stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
