"""What a job's output consists of, whatever the protocol that shows it."""

from dataclasses import dataclass
from typing import Any, Literal

from toolq.core.usage import Usage
from toolq.orchestrator.api.live_text import TextDelta, TextReset
from toolq.store.engine.large import LargeValue
from toolq.store.queries.output import OutputCall


@dataclass(frozen=True, slots=True)
class StepText:
    """A step's stored text, which may be empty. It includes the step's deltas since its last reset."""

    step: int
    text: str
    is_answer: bool
    truncated: bool


@dataclass(frozen=True, slots=True)
class CallStarted:
    """The model has called a tool that is not the client's."""

    call: OutputCall


@dataclass(frozen=True, slots=True)
class CallUpdated:
    call_id: str
    status: str
    progress: dict[str, Any] | None


@dataclass(frozen=True, slots=True)
class CallEnded:
    """Each started call gets one. It is `pending` if the job has gone on or ended without its outcome."""

    call_id: str
    status: Literal["completed", "failed", "cancelled", "pending"]
    answer: str | LargeValue | None
    """What the model was told, if the output was opened `with_results`."""


@dataclass(frozen=True, slots=True)
class AwaitsApproval:
    """The job waits for a person now. This is no ending, so a reader may stop here or wait."""

    call_ids: list[str]


@dataclass(frozen=True, slots=True)
class Ending:
    """The last item. Its subclass says how the output ended."""

    at: float
    usage: Usage
    """That of the output's steps, and of the sub-agents whose answers they read."""


@dataclass(frozen=True, slots=True)
class Answered(Ending):
    truncated: bool
    function_call: dict[str, str] | None
    """The call that ended a job whose client uses the legacy `functions`."""


@dataclass(frozen=True, slots=True)
class CalledClient(Ending):
    """The job waits for the results of the client's own tools, and their output is another one."""

    calls: list[OutputCall]
    position: int
    """Where the message that made the calls is in the conversation."""


@dataclass(frozen=True, slots=True)
class Declined(Ending):
    refusal: str
    filtered: bool
    """Whether the provider's filter stopped the reply, and not the model itself."""


@dataclass(frozen=True, slots=True)
class Failed(Ending):
    error: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Cancelled(Ending):
    pass


Item = TextDelta | TextReset | StepText | CallStarted | CallUpdated | CallEnded | AwaitsApproval | Ending
