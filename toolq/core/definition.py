"""What a worker publishes about a tool."""

from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, Literal, TypedDict

from toolq.core import jsontext
from toolq.core.cap import Cap
from toolq.core.spelling import in_one_spelling

RATE_WINDOWS = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True, slots=True)
class Policy:
    """The options of `@tool` that say how its calls are run."""

    timeout: float = 60
    read_only: bool = False
    idempotent: bool = False
    """Whether the tool says that a call which may have acted is safe to repeat."""
    retries: int = 2
    backoff: float = 1.0
    cache_ttl: float | None = None
    cache_by_metadata: bool = False
    """Whether a cached tool takes a `ToolContext`, so that its result may depend on the job's metadata."""
    repeatable: bool = False
    max_result_chars: int = 32_000
    at_most_once: bool = False
    once_per: list[str] | None = None
    """The parameters that name the effect. For a `once_per` function, they are those that it takes."""
    once_by: Literal["arguments", "validators", "function"] = "arguments"
    """Where the effect's value comes from. Only a worker can run validators or a function."""
    has_validators: bool = False
    """Whether a worker must run validators to tell which calls are equal, as no `once_per` stops a repeat."""
    once_ttl: float | None = None
    effect: str | None = None
    former_effects: list[str] | None = None
    """Other names under which the effect may have been held: its earlier ones, and those of its tools."""
    approval: bool = False
    run_at: str | None = None
    """The parameter that says when a call is due."""
    isolated: bool = True
    check: bool = False
    """Whether it has one. The function itself stays with its worker."""
    takes_files: bool = False
    verify: bool = False
    verify_after: float = 600
    caps: list[dict[str, Any]] | None = None
    """Each is a stored `Cap`."""
    converts_capped: bool = False
    """Whether validators may change what its caps count, so that a call's arguments do not tell it."""
    max_concurrency: int | None = None
    rate_limit: str | None = None

    def __post_init__(self) -> None:
        if self.cache_ttl:  # only a tool that changes nothing can be answered from a cache
            object.__setattr__(self, "read_only", True)
        if self.verify:
            object.__setattr__(self, "at_most_once", True)
        if self.read_only or (self.retries, self.backoff) != (_DEFAULTS["retries"], _DEFAULTS["backoff"]):
            object.__setattr__(self, "idempotent", True)

    @classmethod
    def from_stored(cls, options: dict[str, Any]) -> "Policy":
        """Each gate asks for a call's policy, and few are different, so they are made once."""
        return _policy_from(jsontext.dumps(options))

    def to_stored(self) -> dict[str, Any]:
        """Return the options that differ from the defaults."""
        return {
            name: value for name, default in _DEFAULTS.items() if (value := getattr(self, name)) != default
        }

    def with_safeguards_of(self, other: "Policy") -> "Policy":
        """Merge two versions of one tool, as in a deploy. A safeguard holds if either version has it."""
        if other == self:
            return self
        once = other if self.once_per is None else self
        return replace(
            self,
            read_only=self.read_only and other.read_only,
            cache_by_metadata=self.cache_by_metadata or other.cache_by_metadata,
            approval=self.approval or other.approval,
            at_most_once=self.at_most_once or other.at_most_once,
            check=self.check or other.check,
            run_at=self.run_at or other.run_at,
            verify=self.verify or other.verify,
            verify_after=(self if self.verify else other).verify_after,
            caps=self.caps or other.caps,
            takes_files=self.takes_files or other.takes_files,
            once_per=once.once_per,
            once_by=once.once_by,
            once_ttl=once.once_ttl,
            effect=once.effect if once.once_per is not None else self.effect or other.effect,
            former_effects=self.former_effects or other.former_effects,
        )

    def is_at_most_once(self, approved: bool = False) -> bool:
        """An approval or a `once_per` shows that a repeat would do harm, unless the tool says otherwise."""
        guarded = approved or self.approval or self.once_per is not None
        return self.at_most_once or (guarded and not self.idempotent)

    @property
    def checked_by_worker(self) -> bool:
        """Whether a worker must run the tool's check, or work out the values that toolq compares, first."""
        return self.check or self.has_validators or self.once_by != "arguments" or bool(self.caps)

    @property
    def is_guarded(self) -> bool:
        """Whether one of its calls may have to stop an equal one. A check or a cap can have it approved."""
        guards = self.at_most_once or self.approval or self.check or self.caps or self.once_per is not None
        return bool(guards) and not self.cache_ttl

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


@lru_cache(1024)
def _policy_from(options: str) -> Policy:
    return Policy(**jsontext.loads(options))


class Signatures(TypedDict):
    signature: str
    written_signature: str | None
    """The signature that an equal call has if it was stored before its tool was guarded."""


@dataclass(frozen=True, slots=True)
class ToolDefinition:
    name: str
    description: str
    parameters: dict[str, Any]
    policy: Policy = field(default_factory=Policy)

    @property
    def effect(self) -> str:
        return self.policy.effect or self.name

    @property
    def caps(self) -> list[Cap]:
        return [Cap.from_stored(cap) for cap in self.policy.caps or ()]

    def with_defaults(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Fill in defaults, so that leaving an argument out and giving its default are the same call."""
        declared = self.parameters.get("properties", {}).items()
        defaults = {
            name: each["default"] for name, each in declared if isinstance(each, dict) and "default" in each
        }
        return defaults | arguments

    def signature(self, arguments: dict[str, Any]) -> str:
        """Return a hash that is equal for calls that ask for the same thing.

        Where a repeat must be stopped, another spelling of an amount or a time is the same call too.
        """
        values = self.with_defaults(arguments)
        if self.policy.is_guarded:
            values = in_one_spelling(values, self.parameters)
        return jsontext.fingerprint(self.name, values)

    def signatures(self, arguments: dict[str, Any]) -> Signatures:
        """Return the hashes that a call with these arguments is stored with."""
        is_guarded = self.policy.is_guarded
        written = jsontext.fingerprint(self.name, self.with_defaults(arguments)) if is_guarded else None
        return {"signature": self.signature(arguments), "written_signature": written}
