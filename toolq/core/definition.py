"""What a worker publishes about a tool."""

from dataclasses import dataclass, field, fields
from typing import Any

from toolq.core import jsontext

RATE_WINDOWS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, slots=True)
class Policy:
    """The options of `@tool` that say how its calls are run."""

    timeout: float = 60
    retries: int = 2
    backoff: float = 1.0
    cache_ttl: float | None = None
    repeatable: bool = False
    max_result_chars: int = 32_000
    at_most_once: bool = False
    once_per: list[str] | None = None
    once_ttl: float | None = None
    approval: bool = False
    max_concurrency: int | None = None
    rate_limit: str | None = None

    @classmethod
    def from_stored(cls, options: dict[str, Any]) -> "Policy":
        """Passes over options that a newer toolq wrote, so that versions can overlap in an upgrade."""
        return cls(**{name: value for name, value in options.items() if name in _DEFAULTS})

    def to_stored(self) -> dict[str, Any]:
        """The options that differ from the defaults."""
        return {
            name: value for name, default in _DEFAULTS.items() if (value := getattr(self, name)) != default
        }

    @property
    def limited(self) -> bool:
        return self.max_concurrency is not None or self.rate_limit is not None

    @property
    def rate(self) -> tuple[int, int] | None:
        """How many starts are allowed, in how many seconds."""
        if self.rate_limit is None:
            return None
        count, unit = self.rate_limit.split("/")
        return int(count), RATE_WINDOWS[unit]


_DEFAULTS = {option.name: option.default for option in fields(Policy)}


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    name: str
    description: str
    parameters: dict[str, Any]
    policy: Policy = field(default_factory=Policy)

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """So that leaving an argument out and giving its default count as the same call."""
        declared = self.parameters.get("properties", {}).items()
        defaults = {
            name: each["default"] for name, each in declared if isinstance(each, dict) and "default" in each
        }
        return defaults | arguments

    def signature(self, arguments: dict[str, Any]) -> str:
        """A hash that is equal for calls that ask for the same."""
        return jsontext.fingerprint(self.name, self.with_defaults(arguments))
