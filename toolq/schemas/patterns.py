"""A schema's regular expressions, which are costly neither to compile nor to match."""

import re
from time import thread_time

import regex

from toolq.schemas.budget import Budget, OverBudget

MAX_PATTERN_CHARS = 10_000
MAX_PATTERN_SIZE = 50_000  # in nodes of the compiled form, of about 100 bytes each

_SET = r"\[(?:\^\]|\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^]\\])*+\]?)"
_TOKEN = re.compile(
    rf"(?P<set>{_SET})|(?P<flags>\(\?[aimsu-]+\))"
    r"|(?P<open>\((?:\?(?:[:=!>|<]|P[<=]|[aimsu-]+:|(?=\())|(?!\?)))"
    r"|(?P<repeat>[*+?]|\{(?:(?P<exactly>[0-9]+)|(?P<least>[0-9]*),[0-9]*)\})[?+]?"
    r"|\\[pPNu]\{[\w =:^&./-]*\}|\\k<\w+>|\\c[A-Za-z]|\\.|.",
    re.S,
)
_SET_MEMBER = re.compile(r"\[:\^?[a-z]+:\]|\\u\{\w+\}|\\c[A-Za-z]|\\.|\[", re.S)
_VERBOSE = re.compile(r"\s*\(\?([a-wyz]*)x([a-z]*)\)")
_MULTILINE = re.compile(r"\(\?[a-z]*m[a-z]*[:)]")


def compile_pattern(source: str) -> tuple["regex.Pattern[str]", int]:
    """The pattern and its size. A ValueError says why it cannot be used."""
    if len(source) > MAX_PATTERN_CHARS:
        raise ValueError(f"it is longer than {MAX_PATTERN_CHARS:,} characters")
    tokens = list(_TOKEN.finditer(_without_comments(source)))
    if (size := _size(tokens)) > MAX_PATTERN_SIZE:
        raise ValueError("its repeats are too large; minLength and maxLength can bound a length")
    end = "$" if _MULTILINE.search(source) else r"\Z"
    text = "".join(end if token[0] == "$" else _translated(token[0]) for token in tokens)
    try:
        return regex.compile(text), size
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except Exception as error:  # the parser reports some mistakes as KeyError, OverflowError and the like
        raise ValueError(getattr(error, "msg", str(error))[:200]) from None
    finally:
        regex.purge()  # its own cache would keep hundreds of patterns, whatever their size


def matches(pattern: "regex.Pattern[str]", text: str, budget: Budget) -> bool:
    budget.check()
    try:
        # Nearly every match ends here, and is spared the wait to get the GIL back.
        return pattern.search(text, concurrent=False, timeout=0.005) is not None
    except TimeoutError:
        pass
    # Backtracking takes memory as fast as it takes time, so one match gets only part of the budget.
    allowed = timeout = min(0.2 + len(text) * 3e-7, 2.0)
    while True:
        started = thread_time()
        try:
            return pattern.search(text, concurrent=True, timeout=timeout) is not None
        except TimeoutError:
            # The timeout counts the CPU time of all threads, so this one may not have had its share.
            if thread_time() - started > allowed / 2:
                raise OverBudget from None
            budget.check()
            timeout *= 2


def _without_comments(source: str) -> str:
    comment = r"\(\?#[^)]*\)"
    if verbose := _VERBOSE.match(source):
        flags = "".join(verbose.groups())
        source = (flags and f"(?{flags})") + source[verbose.end() :]
        comment += r"|\s|#[^\n]*"
    return re.sub(rf"(\\N\{{[\w -]*\}}|\\.|{_SET})|{comment}", r"\1", source, flags=re.S)


def _size(tokens: list[re.Match[str]]) -> int:
    """Compiling writes out a copy of a repeat's body for each time that it must match."""
    total, last = 0, 0  # the size so far, and that of what a repeat would apply to
    starts: list[int] = []
    for token in tokens:
        if token["open"]:
            starts.append(total)
            total, last = total + 1, 0
        elif token[0] == "(":
            raise ValueError("recursion and flags other than i, m and s are not part of JSON Schema")
        elif token[0] == ")" and starts:
            last = total - starts.pop()
        elif token["repeat"]:
            copies = int(token["exactly"] or 0) or int(token["least"] or token["repeat"] == "+") + 1
            total, last = total + last * (copies - 1), last * copies
        elif not token["flags"]:
            last = 1 + len(token["set"] or "") // 3
            total += last
        if total > MAX_PATTERN_SIZE:
            break
    return total


def _in_set(member: str) -> str:
    if member == "[":
        return r"\["
    return member if member.startswith("[:") else _translated(member)


def _translated(token: str) -> str:
    """From JavaScript's syntax, which schemas use. `regex` must find no structure that `_size` did not."""
    if token == "{":
        return r"\{"
    if token == "[^]":
        return r"[\s\S]"
    if token[0] == "[":
        return "[" + _SET_MEMBER.sub(lambda member: _in_set(member[0]), token[1:])
    if token.startswith(r"\u{"):
        return rf"\U{token[3:-1]:0>8}"
    if token.startswith(r"\k<"):
        return rf"\g{token[2:]}"
    return rf"\x{ord(token[2]) % 32:02x}" if token[:2] == r"\c" and token[2:] else token
