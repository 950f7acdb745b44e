"""Who makes a decision."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Decider:
    key: str | None
    """The name of the credential that the decision came with. toolq's own decisions have none."""
    person: str | None = None
    """Who is known to have made it: a stored key's name, an OIDC subject, or someone who was vouched for."""
    roles: frozenset[str] = frozenset()
    by: str | None = None
    """The name that the request gave, which proves nothing."""

    def to_stored(self) -> dict[str, str | None]:
        return {"by": self.by or self.person or self.key, "person": self.person, "key": self.key}
