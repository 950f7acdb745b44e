"""Checks a tool's name and options, from `@tool` or from an MCP file, and an agent's settings."""

import difflib
import math
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, get_args

from toolq.core.cap import Cap, as_cap
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.job_settings import RULES, IfBusy

VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

_RATE = re.compile(r"\s*([0-9]{1,9})\s*/\s*(s(?:ec(?:ond)?)?|m(?:in(?:ute)?)?|h(?:r|our)?)\s*", re.IGNORECASE)


class InvalidTool(ValueError):
    """A tool or an agent cannot be served as it is written. The message names the fix."""


def _seconds(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _count(value: Any) -> bool:
    return isinstance(value, int) and _seconds(value)


def _names(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(name, str) for name in value)


def _rate(value: Any) -> bool:
    return isinstance(value, str) and (match := _RATE.fullmatch(value)) is not None and int(match[1]) > 0


_Rule = tuple[Callable[[Any], bool], str]
_FLAG: _Rule = (lambda value: isinstance(value, bool), "a boolean")
_DURATION: _Rule = (lambda value: _seconds(value) and value > 0, "a number of seconds above 0")
_AT_LEAST_ONE: _Rule = (lambda value: _count(value) and value > 0, "a whole number, 1 or more")

POLICY_RULES: dict[str, _Rule] = {
    "timeout": _DURATION,
    "read_only": _FLAG,
    "retries": (_count, "a whole number, 0 or more"),
    "backoff": (_seconds, "a number of seconds, 0 or more"),
    "cache_ttl": _DURATION,
    "repeatable": _FLAG,
    "max_result_chars": _AT_LEAST_ONE,
    "at_most_once": _FLAG,
    "once_per": (
        lambda value: _names(value) or callable(value),
        'a list of one or more parameters\' names, such as ["order_id"], or a function of them',
    ),
    "once_ttl": _DURATION,
    "effect": (lambda value: isinstance(value, str) and bool(value.strip()), 'a name, such as "refund"'),
    "approval": _FLAG,
    "verify_after": (_seconds, "a number of seconds, 0 or more"),
    "caps": (
        lambda value: isinstance(value, list | tuple) and all(map(as_cap, value)),
        'a list such as [Cap(2000, of="amount", per=["supplier"], within=86400)], with no negative number',
    ),
    "run_at": (lambda value: isinstance(value, str), 'the name of a parameter, such as "due"'),
    "isolated": _FLAG,
    "max_concurrency": _AT_LEAST_ONE,
    "rate_limit": (_rate, 'a count for each second, minute or hour, such as "10/s", "100/m" or "1000/h"'),
}

_AGENT_RULES: dict[str, _Rule] = {name: (rule.accepts, rule.wanted) for name, rule in RULES.items()} | {
    "tool_choice": (
        lambda value: value in ("auto", "none", "required") or _forced(value) is not None,
        RULES["tool_choice"].wanted,
    ),
    "if_busy": (lambda value: value in get_args(IfBusy), '"enqueue", "reject", "interrupt" or "steer"'),
}


def check_agent_settings(settings: Mapping[str, Any], tool_names: list[str]) -> None:
    for name, value in settings.items():
        if name in ("input", "conversation_id", "user", "private", "metadata"):
            raise InvalidTool(f"{name} belongs to a single job. Give it when you submit one.")
        if name not in _AGENT_RULES:
            known = ["description", "tools", "output_type", *_AGENT_RULES]
            raise InvalidTool(f"there is no setting {name!r}. {suggestion(name, known)}")
        accepts, wanted = _AGENT_RULES[name]
        if not accepts(value):
            raise InvalidTool(f"{name} is {value!r}. Make it {wanted}.")
    for name in tool_names:
        if tool_names.count(name) > 1:
            raise InvalidTool(f"two of its tools are called {name!r}. Remove or rename one.")
    choice = settings.get("tool_choice")
    if (forced := _forced(choice)) and forced not in tool_names:
        raise InvalidTool(
            f"tool_choice names {forced!r}, which is not in tools. {suggestion(forced, tool_names)}"
        )
    if choice == "required" and not tool_names:
        raise InvalidTool('tool_choice is "required", and it has no tools. Give it one.')


def _forced(choice: object) -> str | None:
    match choice:
        case {"function": {"name": str(name)}}:
            return name
    return None


def policy_from(options: Mapping[str, Any]) -> Policy:
    defaults = Policy()
    for option, value in options.items():
        if option not in POLICY_RULES:
            known = ["name", "description", "check", "verify", *POLICY_RULES]
            raise InvalidTool(f"there is no option {option!r}. {suggestion(option, known)}")
        accepts, wanted = POLICY_RULES[option]
        if not (accepts(value) or (value is None and getattr(defaults, option) is None)):
            raise InvalidTool(f"{option} is {value!r}. Make it {wanted}.")
    if options.get("at_most_once") and options.get("isolated") is False:
        raise InvalidTool(
            "at_most_once needs a call that can be killed alone, and isolated=False has none. Remove one."
        )
    checked = dict(options)
    checked["caps"] = [cap.to_stored() for cap in map(as_cap, options.get("caps") or ()) if cap] or None
    if callable(once_per := checked.get("once_per")):
        checked |= {"once_per": [], "once_by": "function"}  # its parameters are read with the tool's
    elif once_per:
        checked["once_per"] = list(dict.fromkeys(once_per))
    elif alone := next(
        filter(checked.get, ("once_ttl",) if checked["caps"] else ("once_ttl", "effect")), None
    ):
        raise InvalidTool(f"{alone} does nothing alone. Name the effect's parameters in once_per.")
    if checked.get("cache_ttl") and checked.get("at_most_once"):
        warnings.warn(
            "cache_ttl is for tools that change nothing, but at_most_once is set too: a second call with "
            "equal arguments would succeed without running. Remove cache_ttl; once_per stops repeats.",
            stacklevel=3,  # the line with @tool
        )
    if rate := _RATE.fullmatch(checked.get("rate_limit") or ""):
        checked["rate_limit"] = f"{int(rate[1])}/{rate[2][0].lower()}"
    return Policy(**checked, idempotent="retries" in options or "backoff" in options)


def check_name(name: object) -> None:
    if not (isinstance(name, str) and VALID_NAME.fullmatch(name)):
        raise InvalidTool(
            "models do not accept this name. "
            "Set the option name to between 1 and 64 ASCII letters, digits, _ or -."
        )


def check_once_per(definition: ToolDefinition) -> None:
    parameters = definition.parameters.get("properties", {})
    for name in definition.policy.once_per or ():
        if name not in parameters:
            raise InvalidTool(
                f"once_per names {name!r}, which is not one of its parameters. {suggestion(name, parameters)}"
            )


def check_caps(definition: ToolDefinition) -> None:
    parameters = definition.parameters.get("properties", {})
    for cap in map(Cap.from_stored, definition.policy.caps or ()):
        for name in cap.parameters:
            if name not in parameters:
                raise InvalidTool(
                    f"a cap of its effect {definition.effect!r} names {name!r}, which is not one of its "
                    f"parameters. {suggestion(name, [*parameters, 'ctx.user'])}"
                )
        summed = parameters.get(cap.of)
        if isinstance(summed, dict) and summed.get("type") in ("object", "array", "boolean"):
            raise InvalidTool(
                f"a cap sums {cap.of!r}, which is no number. Give the amount a parameter of its own."
            )


def _check_shared_caps(definitions: Iterable[ToolDefinition]) -> None:
    first: dict[str, ToolDefinition] = {}
    for tool in definitions:
        other = first.setdefault(tool.effect, tool)
        one, two = (
            {Cap.from_stored(cap).sum_name for cap in each.policy.caps or ()} for each in (other, tool)
        )
        if one != two:
            raise InvalidTool(
                f"The tools {other.name!r} and {tool.name!r} share the effect {tool.effect!r}, but have "
                "different caps. Give both the same `of`, `per` and `within`, or serve them from one worker."
            )


def check_run_at(definition: ToolDefinition) -> None:
    name, parameters = definition.policy.run_at, definition.parameters.get("properties", {})
    if name is None:
        return
    if name not in parameters:
        raise InvalidTool(
            f"run_at names {name!r}, which is not one of its parameters. {suggestion(name, parameters)}"
        )
    schema = parameters[name] if isinstance(parameters[name], dict) else {}
    kinds = {str(each.get("format") or each.get("type")) for each in schema.get("anyOf", [schema])} - {"null"}
    if not kinds or not kinds <= {"date", "date-time"}:
        raise InvalidTool(f"run_at names {name!r}, which is not a time. Annotate it as datetime or date.")
    if schema.get("default") is not None:
        raise InvalidTool(f"run_at names {name!r}, which has a fixed default. Remove that, or make it None.")


def check_shared_effects(definitions: Collection[ToolDefinition]) -> None:
    """Tools that name one effect in different ways would never meet at its holds."""
    _check_shared_caps(definitions)
    first: dict[str, ToolDefinition] = {}
    for tool in definitions:
        if tool.policy.once_per is None:
            continue
        other = first.setdefault(tool.effect, tool)
        by_function = {each.policy.once_by == "function" for each in (other, tool)}
        if len(by_function) > 1:
            raise InvalidTool(
                f"The tools {other.name!r} and {tool.name!r} share the effect {tool.effect!r}, but only one "
                "has a function as its once_per. Give both a function, or both a list."
            )
        if by_function == {False} and _once_per_types(other) != _once_per_types(tool):
            raise InvalidTool(
                f"The tools {other.name!r} and {tool.name!r} share the effect {tool.effect!r}, but one has "
                f"the once_per {_once_per_types(other)} and the other {_once_per_types(tool)}. "
                "Give both the same names and types."
            )


def _once_per_types(tool: ToolDefinition) -> dict[str, str]:
    def type_of(schema: Any) -> str:
        if not isinstance(schema, dict):
            return "any"
        own = str(schema.get("format") or schema.get("type", "any"))
        return " or ".join(sorted(map(type_of, schema.get("anyOf", ())))) or own

    declared = tool.parameters.get("properties", {})
    return {name: type_of(declared.get(name)) for name in tool.policy.once_per or ()}


def suggestion(wrong: str, known: Iterable[str]) -> str:
    names = list(known)
    if close := difflib.get_close_matches(wrong, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."
