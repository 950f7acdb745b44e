"""The bodies of requests."""

from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from toolq.core.codes import Code
from toolq.core.outcome import Failure, Outcome, Success
from toolq.core.spec import JobSpec
from toolq.orchestrator.api.messages import Message, ToolName, check_answers
from toolq.orchestrator.api.parsing import Items, at_most

PROBLEMS_SHOWN = 10

Count = Annotated[int, Field(ge=1, le=10**9)]
Seconds = Annotated[float, Field(gt=0, le=10**9)]
Label = Annotated[str, Field(min_length=1, max_length=1000, coerce_numbers_to_str=True)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _only_the_first_unknown_fields(cls, body: Any) -> Any:
        """Each would be an error of its own."""
        if not isinstance(body, dict) or len(body) <= PROBLEMS_SHOWN:
            return body
        known = cls.model_fields
        unknown = islice((name for name in body if name not in known), PROBLEMS_SHOWN)
        return {name: body[name] for name in (*known, *unknown) if name in body}


class Function(Body):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    """A JSON Schema."""
    strict: bool | None = None


class ClientTool(Body):
    """A function that the client executes: its calls are `awaiting_result`."""

    type: Literal["function"] = "function"
    function: Function

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_function(cls, tool: Any) -> Any:
        """The Responses API and the legacy `functions` write a definition with no wrapper."""
        if isinstance(tool, dict) and "function" not in tool and "name" in tool:
            return {
                "type": tool.get("type", "function"),
                "function": {k: v for k, v in tool.items() if k != "type"},
            }
        return tool


class ForcedFunction(Body):
    name: ToolName


class ForcedChoice(Body):
    type: Literal["function"] = "function"
    function: ForcedFunction


def text_as_messages(given: Any) -> Any:
    if isinstance(given, str) and given.strip():
        return [{"role": "user", "content": given}]
    if not isinstance(given, list) or not given:
        raise ValueError("must be some text, or a list of messages")
    return given


# A tag in angle brackets is left out when an error names its field.
_by_kind = Discriminator(lambda value: "<text>" if isinstance(value, str) else "<object>")
Input = Annotated[
    Items[Message],
    at_most("max_input_messages"),
    BeforeValidator(text_as_messages, json_schema_input_type=str | list[Message]),
    AfterValidator(check_answers),
]
OfferedTool = Annotated[Annotated[str, Tag("<text>")] | Annotated[ClientTool, Tag("<object>")], _by_kind]
ToolChoice = Annotated[
    Annotated[Literal["auto", "none", "required"], Tag("<text>")] | Annotated[ForcedChoice, Tag("<object>")],
    _by_kind,
]


class _JobInput(Body):
    input: Input
    """Text, or a list of Chat Completions messages."""
    conversation_id: Label | None = None
    """Any id. The conversation is made on its first use."""
    agent: Label | None = None
    """An agent's name. The job has its settings wherever it gives none of its own."""
    user: Label | None = None
    """The end user's id. Tools see it, and cached results are kept apart by it."""
    private: bool | None = None
    """True lets the user's browser tokens reach the conversation. False keeps a new one open to all."""
    metadata: dict[str, Any] = {}
    """Anything of yours. Tools see it, and the model does not."""
    if_busy: Literal["enqueue", "reject", "interrupt", "steer"] = "enqueue"
    """What to do if the conversation has an open job."""


class JobSettings(Body):
    """What a job runs with. As the body of a retry, only the fields that are given change."""

    instructions: str | None = None
    """The system prompt, for this job only."""
    model: Label | None = None
    """By default `TOOLQ_MODEL`."""
    model_params: dict[str, Any] = {}
    """Passed to the provider, such as `temperature`. It cannot replace what the loop sends."""
    tools: Annotated[Items[OfferedTool], at_most("max_tools")] | None = None
    """Names of workers' tools, and definitions of the client's. By default `TOOLQ_DEFAULT_TOOLS`."""
    tool_choice: ToolChoice | None = None
    """A forced choice holds for the first step only."""
    parallel_tool_calls: bool | None = None
    output_schema: dict[str, Any] | None = None
    """A JSON Schema for the answer, which is then also given as `parsed`."""
    max_steps: Count = 25
    max_tool_calls: Annotated[int, Field(ge=0, le=10**9)] = 200
    max_repeats: Count = 3
    """A call that gave the same result in this many steps running is refused."""
    max_total_tokens: Count | None = None
    """No further step is taken once the job has used this many."""
    max_cost: Annotated[float, Field(gt=0, le=10**9)] | None = None
    """US dollars. No further step is taken once the job has cost this much."""
    max_context_tokens: Count | None = None
    """Past this estimated size, whole old turns are left out of requests."""
    compact: bool = True
    """Old turns give way to a summary, past `max_context_tokens` or when the provider finds them too long."""
    timeout: Seconds = 3600
    """Seconds, not counting time behind another job or in `requires_action`."""
    detach_after: Annotated[float, Field(ge=0, le=10**9)] | None = None
    """Seconds until the model is told that an open call is pending, and goes on. An approval takes none."""
    action_timeout: Seconds = 7 * 24 * 3600
    """Seconds until an unanswered approval or result is `expired`."""
    stream: bool = False
    """Stream from the model, and send `text.delta` events."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {
            name: value for name, value in body.items() if value is not None or name not in cls.model_fields
        }

    @field_validator("tools")
    @classmethod
    def _names_differ(cls, tools: list[str | ClientTool] | None) -> list[str | ClientTool] | None:
        seen = {tool for tool in tools or () if isinstance(tool, str)}
        for tool in tools or ():
            if isinstance(tool, ClientTool):
                if tool.function.name in seen:
                    raise ValueError(f"two tools are called {tool.function.name!r}")
                seen.add(tool.function.name)
        return tools


class JobRequest(JobSettings, _JobInput):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"input": "What is 17% of 2,340?", "conversation_id": "support-1042"}]
        }
    )

    @model_validator(mode="after")
    def _an_owner_is_named(self) -> Self:
        if self.private and self.user is None:
            raise ValueError("`private` needs a `user`, who then owns the conversation")
        return self

    def over(self, defaults: "JobRequest") -> Self:
        """With the fields that only the other request gives."""
        names = defaults.model_fields_set - self.model_fields_set
        return self.model_copy(update={name: getattr(defaults, name) for name in names})

    def messages(self) -> list[dict[str, Any]]:
        return [message.stored() for message in self.input]

    def prompt(self) -> str:
        return next((message.text() for message in reversed(self.input) if message.role == "user"), "")

    def offers_default_tools(self) -> bool:
        return self.tools is None

    def worker_tools(self) -> list[str]:
        return list(dict.fromkeys(tool for tool in self.tools or () if isinstance(tool, str)))

    def client_tools(self) -> list[dict[str, Any]]:
        functions = [tool.function for tool in self.tools or () if isinstance(tool, ClientTool)]
        return [
            {name: value for name, value in vars(function).items() if value is not None}
            for function in functions
        ]

    def forced_tool(self) -> str | None:
        return self.tool_choice.function.name if isinstance(self.tool_choice, ForcedChoice) else None

    def spec_fields(self) -> dict[str, Any]:
        """The fields of its `JobSpec`, all but the tools."""
        shared = JobSpec.__dataclass_fields__.keys() & JobRequest.model_fields.keys() - {"tools"}
        fields = {name: getattr(self, name) for name in shared}
        if forced := self.forced_tool():
            fields["tool_choice"] = {"type": "function", "function": {"name": forced}}
        return fields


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
    metadata: dict[str, Any] = {}


class DecisionBody(Body):
    by: Label | None = Field(None, examples=["support-lead"])
    """Who decides. It is only a note, unless the key has the scope `vouch`."""
    roles: list[Label] | None = Field(None, max_length=1000, examples=[["finance"]])
    """The roles of the person in `by`. It needs the scope `vouch`."""


class Approval(DecisionBody):
    arguments: dict[str, Any] | None = None
    """All of the arguments to run with, in place of the model's."""
    approval_id: Label | None = None
    """The call's, as it was shown. If its arguments or reason have changed since, this gets 409."""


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

    def outcome(self) -> Outcome:
        return Failure(self.error.code, self.error.message) if self.error else Success(self.result)
