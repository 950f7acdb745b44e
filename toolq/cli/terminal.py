"""Text for the terminal. What a model or a tool wrote goes through `line` or `prose`, and so stays text."""

import json
import re
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.text import Text

from toolq.models import ToolCall

# Control codes but tab and newline, bidi embeddings, overrides and isolates, and lone surrogates.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "completed": "green",
    "failed": "red",
    "in_progress": "cyan",
    "requires_action": "yellow",
    "awaiting_approval": "yellow",
    "awaiting_result": "yellow",
}

Part = str | tuple[str, str] | Text


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 200  # a pipe has no edge at which to cut a table
    return made


def prose(text: str) -> str:
    """The text with its lines kept, and with each character that a terminal would obey escaped."""
    return _CONTROL.sub(lambda found: _escaped(found[0]), text.replace("\r\n", "\n"))


def line(*parts: Part, cut: bool = False) -> Text:
    """One line, of strings and (string, style) pairs. `cut` ends it at the terminal's edge."""
    made = Text(no_wrap=cut, overflow="ellipsis" if cut else "fold")
    for part in parts:
        if isinstance(part, Text):
            made.append_text(part)
        else:
            text, style = (part, "") if isinstance(part, str) else part
            made.append(re.sub(r"[\n\t]\s*", " ", prose(text[:500] if cut else text)), style)
    return made


def literal(value: Any, indent: int | None = None) -> str:
    """JSON in which even invisible characters show, since a person may approve what it says."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    if text.isprintable():
        return text
    return re.sub(r"[^\n -~]", lambda found: found[0] if found[0].isprintable() else _escaped(found[0]), text)


def signature(call: ToolCall) -> Text:
    """`name(key=value, ...)`."""
    pairs = (
        f"{key if key.isidentifier() else literal(key)}={literal(v)}" for key, v in call.arguments.items()
    )
    return line((call.name, "bold"), f"({call.raw_arguments or ', '.join(pairs)})")


def status(name: str) -> Text:
    return line((name, _COLOURS.get(name, "dim")))


def duration(start: datetime, end: datetime) -> str:
    seconds = max((end - start).total_seconds(), 0)
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.{1 if seconds < 10 else 0}f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1]
