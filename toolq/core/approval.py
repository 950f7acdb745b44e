"""What a call needs of people, and what they have said so far."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from toolq.core import jsontext

FIRST_REQUEST = "first"
"""The `approval_id` that stands for whatever a call asked first."""


class Terms(NamedTuple):
    """What people are asked. An approval counts only for the terms on which it was given."""

    reason: str | None = None
    role: str | None = None
    approvals: int = 1

    @property
    def names_people(self) -> bool:
        """Whether it matters who approves, and not only that their key may."""
        return self.role is not None or self.approvals > 1


@dataclass(frozen=True, slots=True)
class Approval:
    terms: Terms = field(default_factory=Terms)
    given: list[dict[str, Any]] = field(default_factory=list)
    """The approvals of the call's present arguments, as decisions that also have their `terms`."""
    original_arguments: dict[str, Any] | None = None
    """The model's arguments, once a person has edited them."""
    editor: dict[str, Any] | None = None
    voided: list[str | None] = field(default_factory=list)
    """The people whose approvals the latest edit took back."""
    requests_without_id: list[list[str | None]] = field(default_factory=list)
    """The `person` and the `by` of each approval that had no `approval_id`, by which a retry is known."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any] | None) -> "Approval":
        approval = cls(**stored or {})
        return replace(approval, terms=Terms(*approval.terms))

    def to_stored(self) -> dict[str, Any]:
        return asdict(self) | {"terms": list(self.terms)}

    def given_for(self, terms: Terms) -> list[dict[str, Any]]:
        return [each for each in self.given if Terms(*each["terms"]) == terms]

    def covers(self, terms: Terms) -> bool:
        return len(self.given_for(terms)) >= terms.approvals

    @property
    def has_new_terms(self) -> bool:
        """Whether the present arguments were approved on other terms before these were asked."""
        return len(self.given_for(self.terms)) < len(self.given)

    @property
    def is_first_request(self) -> bool:
        return self.editor is None and not self.has_new_terms

    def id_for(self, signature: str) -> str:
        """Identify what a person is shown: these terms, and the arguments that have this signature."""
        return jsontext.fingerprint(signature, list(self.terms))[:16]
