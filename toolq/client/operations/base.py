"""What the groups of operations share."""

from datetime import date
from typing import Any, ClassVar
from uuid import UUID

from toolq.client.connection import Connection, segment
from toolq.client.fields import (
    id_of,
)
from toolq.models import (
    Job,
    ToolCall,
)


class Operations:
    _api: Connection
    _blocking: ClassVar[bool] = False


def period(since: date | str | None, until: date | str | None) -> dict[str, Any]:
    return {"since": since and str(since), "until": until and str(until)}


def job_path(job: Job | str) -> str:
    return f"jobs/{segment(id_of(job))}"


def call_path(call: ToolCall | str) -> str:
    return f"tool-calls/{segment(id_of(call))}"


def conversation_path(subject: Job | str | int | UUID) -> str:
    identifier = str(subject) if isinstance(subject, str | int | UUID) else subject.conversation_id
    return f"conversations/{segment(identifier)}"
