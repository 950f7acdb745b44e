"""Why a request to a model failed, in terms that are the same for every provider."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from toolq.core.codes import Code
from toolq.core.outcome import Failure


class FailureKind(StrEnum):
    UNAVAILABLE = "unavailable"
    """The provider is out, hung up, timed out or sent something that is not a reply."""
    BAD_KEY = "bad_key"
    """The provider refuses the key, or is not at that address."""
    RATE_LIMITED = "rate_limited"
    NO_QUOTA = "no_quota"
    NO_ACCESS = "no_access"
    """The model does not exist, or the provider forbids this use of it."""
    BAD_REPLY = "bad_reply"
    """The model wrote something unusable, and may do better next time."""
    TOO_LARGE = "too_large"
    """The request can never fit the provider's limit on bytes, or on tokens for a minute."""
    TOO_LONG = "too_long"
    """The request does not fit the model's context."""
    FLAGGED = "flagged"
    """A safety check stopped the request, or refused one of its images."""
    STALE_STATE = "stale_state"
    """The provider refuses the model's own earlier reasoning, because what came before it has changed."""
    INVALID = "invalid"
    OVER_BUDGET = "over_budget"
    """A budget forbids the request, so none was sent."""
    INTERNAL = "internal"

    @property
    def code(self) -> Code:
        codes = {FailureKind.TOO_LONG: Code.CONTEXT_LENGTH, FailureKind.OVER_BUDGET: Code.COST_BUDGET}
        return codes.get(self, Code.MODEL_ERROR)

    @property
    def is_temporary(self) -> bool:
        """Whether the same model may answer the same request after a wait."""
        return self in (self.UNAVAILABLE, self.RATE_LIMITED, self.BAD_REPLY, self.INTERNAL)

    @property
    def is_providers(self) -> bool:
        """Whether every request to the provider would fail alike."""
        return self in (self.UNAVAILABLE, self.BAD_KEY)

    @property
    def is_limit(self) -> bool:
        """Whether the account has used its share. Providers count that for each model."""
        return self in (self.RATE_LIMITED, self.NO_QUOTA)

    @property
    def is_requests(self) -> bool:
        """Whether the request has to change, so that it is not sent to a fallback as it is."""
        return self in (self.TOO_LONG, self.FLAGGED, self.STALE_STATE, self.INVALID)

    @property
    def is_about_size(self) -> bool:
        """Whether a shorter history may be accepted."""
        return self in (self.TOO_LONG, self.TOO_LARGE)


@dataclass(frozen=True, slots=True, kw_only=True)
class StepFailure(Failure):
    """A failed request, as the store keeps it."""

    kind: FailureKind
    status: int | None = None
    """The HTTP status, if the provider answered."""
    api: str | None = None
    served_model: str | None = None
    """The name, at its provider, of the model that was asked."""

    @property
    def error(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "kind": self.kind.value, "status": self.status}
