"""Errors that more than one part of toolq raises."""


class SetupError(Exception):
    """A process cannot start as it is set up. The message names the fix, and is shown with no traceback."""


class DatabaseUnavailable(Exception):
    """The database did not answer. A commit that was under way may or may not have landed."""


class DiskFull(DatabaseUnavailable):
    """The database has no room for a write."""


class Refused(Exception):
    """A request that is not carried out, and changes nothing. The API sends it as it is."""

    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.headers = status, code, message, headers or {}


def not_found(kind: str, identifier: str) -> Refused:
    return Refused(404, "not_found", f"There is no {kind} {identifier[:200]!r}.")
