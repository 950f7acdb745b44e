"""What a script is written in."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from toolq.tools.agent import Agent


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: dict[str, Any]
    childs_turns: tuple["AnyTurn", ...] = ()


def call(name: str, /, **arguments: Any) -> Call:
    """The model asks for this tool. A list of calls asks for them all at once."""
    return Call(name, arguments)


def delegate(agent: Agent | str, /, *turns: "AnyTurn") -> Call:
    """The model calls this sub-agent, whose own model plays these turns, and then "Done." if need be."""
    return Call(agent.name if isinstance(agent, Agent) else agent, {}, with_answer(turns))


@dataclass(frozen=True, slots=True)
class HttpError:
    """The server answers with this status. A `body` of text or bytes is sent as it is, any other as JSON."""

    status: int
    body: Any = None
    headers: Mapping[str, str] | None = None


@dataclass(frozen=True, slots=True)
class Disconnect:
    """The server closes the connection without a reply."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One reply, with control over how it is sent."""

    calls: Call | Sequence[Call] = ()
    text: str | Callable[[list[str]], str] | None = None
    """The answer, or a function that makes it from the tool results, such as `RESULTS`."""
    delay: float = 0
    """Seconds before the reply."""
    pace: float = 0
    """Seconds between the events of a stream."""
    gate: threading.Event | None = None
    """The reply waits until this is set."""
    finish_reason: str | None = None
    failures: Sequence["AnyTurn"] = ()
    """What the first requests for this turn get instead, one each."""
    message: dict[str, Any] | None = None
    """The assistant's message in the Chat Completions form, in place of `calls` and `text`."""
    deltas: Sequence[dict[str, Any]] | None = None
    """The deltas to send where a Chat Completions request streams."""
    cut: bool = False
    """A stream stops after its first piece of content, and any other reply halfway."""


AnyTurn: TypeAlias = (
    Call | Sequence[Call] | str | Turn | HttpError | Disconnect | Callable[[list[str]], "AnyTurn"]
)

RESULTS: Callable[[list[str]], str] = json.dumps
"""Answers with the tool results so far, as a JSON list of strings."""


def resolve(turn: AnyTurn, results: list[str]) -> Turn | HttpError | Disconnect:
    while callable(turn):
        turn = turn(list(results))
    if isinstance(turn, Turn | HttpError | Disconnect):
        return turn
    if isinstance(turn, str):
        return Turn(text=turn)
    if isinstance(turn, Call) or (isinstance(turn, list | tuple) and all(isinstance(c, Call) for c in turn)):
        return Turn(calls=turn)
    raise TypeError(f"A turn is a call(...), a list of calls, a str, a Turn or a function, not {turn!r}.")


def with_answer(turns: tuple[AnyTurn, ...]) -> tuple[AnyTurn, ...]:
    """A script's last turn repeats, so one that does not end in text would go on for ever."""
    return turns if turns and isinstance(turns[-1], str) else (*turns, "Done.")
