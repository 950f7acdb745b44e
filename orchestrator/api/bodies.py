"""The bodies of the native routes' requests, apart from a job's own."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from toolq.core.codes import Code
from toolq.orchestrator.admission.bodies import Body, JobSettings, Label, RunAt
from toolq.orchestrator.admission.client_messages import ToolName


class ForkRequest(Body):
    conversation_id: Label | None = None
    """The fork's id, which must be unused. By default toolq picks one."""
    before_job: Label | None = None
    """Leave out this job's messages, and all after them."""


class ReplayRequest(JobSettings):
    """Settings to change. The rest are the first job's."""

    agent: Label | None = None
    """Take the rest from this agent's newest version instead."""


class CallRequest(Body):
    name: ToolName = Field(examples=["get_weather"])
    arguments: dict[str, Any] = Field({}, examples=[{"city": "Oslo"}])
    user: Label | None = None
    """The end user's id, which the tool and its check see."""
    metadata: dict[str, Any] = Field({})
    run_at: RunAt | None = None
    """A time with its offset. The call passes its check, hold and approval now, and runs then."""


class Signed(Body):
    by: Label | None = Field(None, examples=["support-lead"])
    """Who decides. It is only a note, unless the key has the scope `vouch`."""


class ToolPatterns(Signed):
    patterns: list[Annotated[str, Field(pattern=r"^[!-~]{1,128}$")]] = Field(
        [], max_length=1000, examples=[["pay*"]]
    )
    """Names of tools, or patterns."""
    writes: bool = False
    """Whether to include every tool that is not `read_only`."""


class DecisionBody(Signed):
    roles: list[Label] | None = Field(None, max_length=1000, examples=[["finance"]])
    """The roles of the person in `by`. It needs the scope `vouch`."""


class Approval(DecisionBody):
    arguments: dict[str, Any] | None = None
    """All of the arguments to run with, in place of the model's."""
    approval_id: Label | None = None
    """The call's, as it was shown. If its arguments or reason have changed since, this gets 409.

    `first` stands for what the call asked first, and so does leaving it out.
    """


class Rejection(DecisionBody):
    reason: str | None = Field(None, max_length=10_000, examples=["The order is older than 30 days."])
    """The model is told."""


class GivenError(Body):
    code: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")] = Code.TOOL_FAILED.value
    message: Annotated[str, Field(min_length=1, max_length=100_000)]


class GivenOutcome(DecisionBody):
    """One of `result` and `error`."""

    result: Any = Field(None, examples=[{"refunded": True}])
    error: (
        Annotated[
            GivenError,
            BeforeValidator(
                lambda e: {"message": e} if isinstance(e, str) else e, json_schema_input_type=str | GivenError
            ),
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if (self.error is None and "result" not in self.model_fields_set) or (
            self.error and self.result is not None
        ):
            raise ValueError("give either `result` or `error`")
        return self
