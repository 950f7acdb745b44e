"""The settings that a job or an agent can give. The API's bodies and `Agent`'s checks are made from these."""

# ruff: noqa: RUF009

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

IfBusy = Literal["enqueue", "reject", "interrupt", "steer"]

_COMPARISONS = {"ge": operator.ge, "gt": operator.gt, "le": operator.le}


@dataclass(frozen=True, slots=True)
class Rule:
    kind: Any
    wanted: str
    """How an error describes the values that it accepts."""
    bounds: Mapping[str, int] = field(default_factory=dict)
    """Arguments for Pydantic's `Field`. `accepts` reads them too, as `import toolq` loads no Pydantic."""

    def accepts(self, value: Any) -> bool:
        kind = int | float if self.kind is float else self.kind
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            return False
        if isinstance(value, str):
            return len(value) >= self.bounds.get("min_length", 0)
        return all(_COMPARISONS[name](value, bound) for name, bound in self.bounds.items())


_TEXT, _FLAG = Rule(str, "a string"), Rule(bool, "a boolean")
_COUNT = Rule(int, "a whole number, 1 or more", {"ge": 1, "le": 10**9})
_SECONDS = Rule(float, "a number of seconds above 0", {"gt": 0, "le": 10**9})


def _setting(default: Any, rule: Rule, description: str | None = None) -> Any:
    about = {"rule": rule, "description": description}
    if default == {}:
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSettings:
    instructions: str | None = _setting(None, _TEXT, "The system prompt, for this job only.")
    model: str = _setting(
        "", Rule(str, "a model's name", {"min_length": 1, "max_length": 1000}), "By default `TOOLQ_MODEL`."
    )
    model_params: dict[str, Any] = _setting(
        {},
        Rule(dict, 'a dict, such as {"temperature": 0}'),
        "Passed to the provider, such as `temperature`. It cannot replace what the loop sends.",
    )
    tool_choice: str | dict[str, Any] | None = _setting(
        None,
        Rule(str | dict, '"auto", "none", "required" or {"type": "function", "function": {"name": ...}}'),
        "A forced choice holds for the first step only.",
    )
    parallel_tool_calls: bool | None = _setting(None, _FLAG)
    output_schema: dict[str, Any] | None = _setting(
        None,
        Rule(dict, "a JSON Schema in a dict, or use output_type"),
        "A JSON Schema for the answer, which is then also given as `parsed`.",
    )
    max_steps: int = _setting(25, _COUNT)
    max_tool_calls: int = _setting(200, Rule(int, "a whole number, 0 or more", {"ge": 0, "le": 10**9}))
    max_repeats: int = _setting(
        3, _COUNT, "A call that gave the same result in this many steps running is refused."
    )
    max_total_tokens: int | None = _setting(
        None, _COUNT, "No further step is taken once the job has used this many."
    )
    max_cost: float | None = _setting(
        None,
        Rule(float, "a number of dollars above 0", _SECONDS.bounds),
        "US dollars. No further step is taken once the job has cost this much.",
    )
    max_context_tokens: int | None = _setting(
        None, _COUNT, "Past this estimated size, whole old turns are left out of requests."
    )
    compact: bool = _setting(
        True,
        _FLAG,
        "Old turns give way to a summary, past `max_context_tokens` or if the provider finds them too long.",
    )
    timeout: float = _setting(
        3600, _SECONDS, "Seconds, not counting time behind another job or in `requires_action`."
    )
    detach_after: float | None = _setting(
        None,
        Rule(float, "a number of seconds, 0 or more", {"ge": 0, "le": 10**9}),
        "Seconds until the model is told that an open call is pending, and goes on. An approval takes none.",
    )
    action_timeout: float = _setting(
        7 * 24 * 3600, _SECONDS, "Seconds until an unanswered approval or result is `expired`."
    )
    stream: bool = _setting(False, _FLAG, "Stream from the model, and send `text.delta` events.")


RULES: dict[str, Rule] = {each.name: each.metadata["rule"] for each in fields(RunSettings)}
