"""What a worker publishes about a tool."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

from toolq.core import jsontext

RATE_WINDOWS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, slots=True)
class Policy:
    """The options of `@tool` that say how its calls are run."""

    timeout: float = 60
    read_only: bool = False
    retries: int = 2
    backoff: float = 1.0
    cache_ttl: float | None = None
    repeatable: bool = False
    max_result_chars: int = 32_000
    at_most_once: bool = False
    once_per: list[str] | None = None
    once_ttl: float | None = None
    effect: str | None = None
    approval: bool = False
    isolated: bool = True
    check: bool = False
    """Whether it has one. The function itself stays with its worker."""
    max_concurrency: int | None = None
    rate_limit: str | None = None

    def __post_init__(self) -> None:
        if self.cache_ttl:  # only a tool that changes nothing can be answered from a cache
            object.__setattr__(self, "read_only", True)

    @classmethod
    def from_stored(cls, options: dict[str, Any]) -> "Policy":
        """Passes over options that a newer toolq wrote, so that versions can overlap in an upgrade."""
        return cls(**{name: value for name, value in options.items() if name in _DEFAULTS})

    def to_stored(self) -> dict[str, Any]:
        """The options that differ from the defaults."""
        return {
            name: value for name, default in _DEFAULTS.items() if (value := getattr(self, name)) != default
        }

    def with_safeguards_of(self, other: "Policy") -> "Policy":
        """For two versions of one tool, as in a deploy: a safeguard holds if either has it."""
        once = other if self.once_per is None else self
        return replace(
            self,
            read_only=self.read_only and other.read_only,
            approval=self.approval or other.approval,
            at_most_once=self.at_most_once or other.at_most_once,
            check=self.check or other.check,
            once_per=once.once_per,
            once_ttl=once.once_ttl,
            effect=once.effect,
        )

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
    former_effects: tuple[str, ...] = ()
    """Other names under which its effect may have been held: those of the tools that share it."""

    @property
    def effect(self) -> str:
        return self.policy.effect or self.name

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
