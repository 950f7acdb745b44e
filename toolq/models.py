"""The objects that the API gives and the clients return. A newer server may add fields and codes."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

FINAL = frozenset({"completed", "failed", "cancelled"})

Item = TypeVar("Item")


class Model(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True, protected_namespaces=())


class Error(Model):
    code: str = Field(examples=["timeout"])
    """Stable, for programs."""
    message: str = Field(examples=["The tool did not finish within 60 seconds."])


class ErrorReply(Model):
    error: Error


class Usage(Model):
    input_tokens: int = Field(examples=[412])
    output_tokens: int = Field(examples=[38])
    total_tokens: int = Field(examples=[450])
    cached_tokens: int = 0
    """Those of the input that the provider had cached."""
    cache_write_tokens: int = 0
    """Those of the input that the provider wrote to its cache."""
    reasoning_tokens: int = 0
    """Those of the output that the model thought with."""
    estimated: bool = False
    """Whether some tokens were estimated, because the provider gave no count."""
    cost: float | None = Field(None, examples=[0.001128])
    """In US dollars. Null where a price is unknown."""


class UsageTotal(Usage):
    """What one user, agent, model or day used. Its `cost` leaves out the `unpriced_tokens`."""

    key: str | None = Field(examples=["ada"])
    """Null for the jobs with no user or agent, and for erased users."""
    jobs: int = Field(examples=[12])
    """How many had a reply."""
    unpriced_tokens: int = 0


class Attempt(Model):
    """One execution of a tool call on a worker."""

    number: int = Field(examples=[1])
    worker: str = Field(examples=["worker-3-4121-9f2c"])
    queued_at: datetime | None = None
    """When it could first have started: after any approval or backoff."""
    started_at: datetime
    finished_at: datetime | None = None
    error: Error | None = None


class Decision(Model):
    """Who approved, rejected, answered or resolved a call."""

    action: str = Field(examples=["approve"])
    """`approve`, `reject`, `result` or `resolve`."""
    by: str | None = Field(None, examples=["support-lead"])
    """The name that the request gave, or else the person's or the key's."""
    person: str | None = None
    """A stored key's name, an OIDC token's subject, or whoever a key vouched for."""
    key: str | None = None
    """The name of the key that the request came with, or `oidc`."""
    at: datetime
    reason: str | None = None
    original_arguments: dict[str, Any] | None = None
    """The model's arguments, where the approval edited them."""


class Waiting(Model):
    """Why a job or a call is not moving."""

    reason: str = Field(examples=["no_worker"])
    """For a call: `scheduled`,
    `worker`, `no_worker`, `check`, `backoff`, `limit`, `duplicate`, `approval`, `result`,
    `deferred`, `verify`, `paused` or `agent`.
    For a job, also `conversation`, `loop`, `no_loop`, `model`, `model_retry` and
    `tool`."""
    message: str = Field(examples=["No live worker serves `refund`."])
    until: datetime | None = None
    """The time of the next try, or of the expiry."""


class Wait(Model):
    """A stretch of time in which a job or a call did not run."""

    reason: str = Field(examples=["approval"])
    """For a call: `scheduled`, `worker`, `check`, `duplicate`, `approval`, `paused`, `limit`, `backoff`,
    `verify`, `result`, `deferred` or `agent`. For a job: `scheduled` or `conversation`."""
    started_at: datetime
    finished_at: datetime | None = None


class Progress(Model):
    message: str = Field(examples=["Row 1,200 of 5,000"])
    fraction: float | None = Field(None, examples=[0.24])


class ToolCall(Model):
    """What a step asked for."""

    id: str = Field(examples=["call_019b55f1c2a07c1e4d6b8a90f3"])
    job_id: str = Field(examples=["job_019b55f1c1e83b7a5c2d9e4f10"])
    user: str | None = None
    """Its job's."""
    step: int = Field(examples=[1])
    name: str = Field(examples=["get_weather"])
    arguments: dict[str, Any] = Field(examples=[{"city": "Oslo"}])
    raw_arguments: str | None = None
    """The model's text, where it was not a JSON object."""
    status: str = Field(examples=["completed"])
    """`queued`, `in_progress`, `awaiting_approval` or `awaiting_result`; then `completed`, `failed` or
    `cancelled`."""
    waiting: Waiting | None = None
    result: Any = Field(None, examples=[{"temperature": -3.5}])
    result_omitted: bool = False
    """Whether it has a result that was left out."""
    error: Error | None = None
    late_result: Any = None
    """What a worker that was taken for dead reported, after a person had settled the call."""
    cached: bool = False
    approval_reason: str | None = None
    """Why its tool's check asks for a person."""
    approval_role: str | None = None
    """The role that its approvers must have."""
    approvals_required: int | None = None
    """How many different people must approve it."""
    approvals: list[Decision] = []
    """The approvals so far, of its present arguments and reason."""
    approval_id: str | None = None
    """It changes with the arguments and the reason. Send it back to approve only what you saw."""
    duplicate_of: str | None = None
    """The call that holds the same `once_per` effect, or an equal one whose outcome was unknown."""
    ran_with: dict[str, Any] | None = None
    """For a duplicate, the arguments with which that call ran, where a person edited them."""
    decision: Decision | None = None
    resolution: Decision | None = None
    """Who settled its unknown outcome."""
    resolvable: bool = False
    """Whether it waits for a person to settle its outcome with `resolve`."""
    verify_said: str | None = None
    """The last answer of its tool's `verify` that settled nothing."""
    callback: Decision | None = None
    """Who brought its outcome, after its tool raised `Deferred`."""
    progress: Progress | None = None
    """The last that its tool said with `ctx.progress`."""
    detached: bool = False
    """Whether its job went on without it, by `detach_after`."""
    detached_at: datetime | None = None
    followed_by: str | None = None
    """The job that a detached call's outcome started."""
    child_job_id: str | None = None
    """For a call of a sub-agent, the job that it started."""
    waits: list[Wait] = []
    """What it has waited for, in order."""
    attempts: list[Attempt] = []
    created_at: datetime
    finished_at: datetime | None = None

    @property
    def repeats_one_awaiting_approval(self) -> bool:
        """Whether it waits for a person to decide the call in `duplicate_of`."""
        return bool(self.duplicate_of and self.waiting and self.waiting.reason == "approval")


class Job(Model):
    """One input, taken to one answer."""

    id: str = Field(examples=["job_019b55f1c1e83b7a5c2d9e4f10"])
    conversation_id: str = Field(examples=["support-1042"])
    status: str = Field(examples=["completed"])
    """`queued`, `in_progress` or `requires_action`; then `completed`, `failed` or `cancelled`."""
    waiting: Waiting | None = None
    agent: str | None = None
    agent_version: str | None = None
    """A hash of that agent's definition and its sub-agents'. The job keeps it to its end."""
    overrides: list[str] = []
    """The settings in which the job differs from its agent, apart from `stream`."""
    model: str = Field(examples=["gpt-6.2-sol"])
    preview: str = Field("", examples=["How cold is it in Oslo?"])
    """The start of the input's last user message."""
    input_position: int | None = None
    """The index of that message among its conversation's, once the job's turn has come."""
    end_position: int | None = None
    """The index after the last message that the job has added."""
    output: str | None = Field(None, examples=["It is -3.5 °C in Oslo."])
    """The model's final answer, once the job has completed."""
    parsed: Any = None
    """The output as a value, for a job with an `output_schema`."""
    truncated: bool = False
    """Whether the model stopped its answer at its limit on tokens."""
    error: Error | None = None
    steps: int = Field(examples=[2])
    usage: Usage
    own_usage: Usage | None = None
    """For a job whose `usage` includes that of sub-agents, the rest."""
    tool_calls: list[ToolCall] = []
    user: str | None = None
    metadata: dict[str, Any] = {}
    blocked_by: str | None = None
    """The job that this one waits behind in its conversation."""
    waits: list[Wait] = []
    """What it waited for before its turn came, in order."""
    run_at: datetime | None = None
    """The time that it was asked to run at."""
    schedule: str | None = None
    """The schedule whose firing made it."""
    scheduled_for: datetime | None = None
    """The time of that firing."""
    replay_of: str | None = None
    """The job that this one runs again, with no tool."""
    follows: str | None = None
    """The detached call whose outcome is this job's input."""
    parent_call_id: str | None = None
    """For a sub-agent's job, the call that started it."""
    root_job_id: str | None = None
    """For a sub-agent's job, the job at the top of its tree."""
    created_at: datetime
    finished_at: datetime | None = None

    @property
    def final(self) -> bool:
        return self.status in FINAL


class Firing(Model):
    """One time at which a schedule was due."""

    at: datetime
    job_id: str | None = None
    error: Error | None = None
    """Why it made no job."""


class Schedule(Model):
    """Starts a job again and again."""

    name: str = Field(examples=["weekly-summary"])
    cron: str | None = Field(None, examples=["0 8 * * MON"])
    every: float | None = None
    """Seconds."""
    timezone: str = Field(examples=["Europe/Berlin"])
    job: dict[str, Any] = Field(examples=[{"input": "Sum up last week.", "agent": "payables"}])
    """The body of each firing's job."""
    paused: bool = False
    next_runs: list[datetime]
    """The next five times. A paused schedule lets them pass."""
    last_firing: Firing | None = None
    created_at: datetime
    updated_at: datetime


class Conversation(Model):
    id: str = Field(examples=["support-1042"])


class Summary(Model):
    """What a job with `compact` sends the model in place of a conversation's start."""

    position: int = Field(examples=[24])
    """It stands for the messages before this index."""
    text: str = Field(examples=["The customer asked about order A-1042, which was refunded."])


class Input(Model):
    """One submission to a conversation."""

    job_id: str
    kind: str = Field(examples=["steer"])
    """`job` if it started that job, `steer` if it steered it, or `follow_up`, which toolq wrote."""
    user: str | None = None
    text: str | None = Field(None, examples=["No, the other order."])
    """The user messages at its end. A picture or a file is only named."""
    input_position: int | None = None
    """Its index in the conversation, once it has joined that. For a job's, as in the job."""
    end_position: int | None = None
    """The index after its last message. For a job's, as in the job."""
    at: datetime


class FailedTry(Model):
    """A request to the model that gave no reply."""

    model: str | None = None
    """The one that was asked. It is null if the request was cancelled or lost before any reply."""
    usage: Usage | None = None
    """What its reply cost, if one came too late or could not be used."""
    started_at: datetime
    finished_at: datetime
    error: Error
    retry_at: datetime | None = None


class Pause(Model):
    """The time from a job's failure to its retry."""

    failed_at: datetime
    retried_at: datetime


class Step(Model):
    """One model call. `finished_at` is null for one that has no answer."""

    number: int = Field(examples=[1])
    started_at: datetime | None = None
    finished_at: datetime | None = None
    model: str | None = None
    """The one that answered, which may be a fallback."""
    usage: Usage | None = None
    failed_tries: list[FailedTry] = []
    pauses: list[Pause] = []
    """When the job lay failed before this step had an answer."""


class Tool(Model):
    name: str = Field(examples=["get_weather"])
    description: str = Field(examples=["The current weather in a city."])
    parameters: dict[str, Any]
    policy: dict[str, Any] = Field(examples=[{"timeout": 60, "retries": 2, "approval": False}])
    """The options of `@tool`."""
    workers: int = Field(examples=[2])
    """How many live workers serve it."""
    backlog: int = 0
    """How many of your tenant's calls are queued for it."""
    paused: bool = False


class PublishedAgent(Model):
    name: str = Field(examples=["support"])
    description: str = Field(examples=["Answers questions about orders."])
    version: str = Field(examples=["5d41402abc4b2a76"])
    settings: dict[str, Any] = Field(examples=[{"instructions": "Be brief.", "tools": ["refund"]}])
    """The fields that it gives a job."""
    workers: int = Field(examples=[2])
    """How many live workers publish this version."""


class ResolvedSettings(Model):
    """What a job runs with. It has each of a submission's settings, such as `max_steps`, too."""

    agent: str | None = None
    agent_version: str | None = None
    model: str = Field(examples=["gpt-6.2-sol"])
    instructions: str | None = None
    tools: list[str | dict[str, Any]] = Field(examples=[["refund", "researcher"]])
    sub_agents: dict[str, str] = {}
    """The version of each agent that its tree may call."""


class ToolMinute(Model):
    """Your tenant's attempts of one tool that ended within one minute."""

    at: datetime
    """The minute's start."""
    attempts: int = Field(examples=[42])
    errors: int = Field(examples=[1])
    """The attempts that failed, and the calls that failed otherwise: in their check, for their arguments, or
    after they deferred. A cancel or a rejection is no error."""
    mean_seconds: float = Field(examples=[0.21])
    max_seconds: float = Field(examples=[1.4])


class ToolStats(Model):
    name: str = Field(examples=["get_weather"])
    minutes: list[ToolMinute]
    """Oldest first, and only those that had attempts or errors."""


class AuditEntry(Model):
    """One decision, effect or change of access. Deleting content blanks `user`, `arguments` and `reason`."""

    id: str
    at: datetime
    kind: str = Field(examples=["call.approved"])
    person: str | None = None
    key: str | None = None
    """The name of the key that the request came with, or `oidc`."""
    tool: str | None = None
    call_id: str | None = None
    job_id: str | None = None
    user: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    arguments: dict[str, Any] | None = None
    """The call's at that moment, or the new settings of what was changed."""
    reason: str | None = None
    """The reason that the person was shown, or the one that they gave for a rejection."""
    outcome: str | None = Field(None, examples=["completed"])
    """`completed`, `duplicate`, or the code of the call's error."""


class Caller(Model):
    """The key that made the request, and the deployment."""

    tenant: str = Field(examples=["acme"])
    scopes: list[str] = Field(examples=[["approve", "submit"]])
    key: str
    """Its name, or `oidc`."""
    person: str | None = None
    roles: list[str] = []
    keys_required: bool
    version: str
    model: str
    flower_url: str | None = None


class FileInfo(Model):
    """A stored file, with the fields of OpenAI's."""

    id: str = Field(examples=["file_9c1f0a7be2d44c58a1b36e07"])
    object: str = Field("file", examples=["file"])
    filename: str = Field(examples=["invoice.pdf"])
    media_type: str = Field(examples=["application/pdf"])
    bytes: int
    purpose: str = Field(examples=["user_data"])
    """`assistants_output` for a tool's file."""
    status: str = Field(examples=["processed"])
    created_at: int
    """In seconds since 1970."""
    expires_at: int | None = None
    """When an upload goes unless something has used it."""


class DeletedFile(Model):
    id: str
    object: str = Field("file", examples=["file"])
    deleted: bool


class Token(Model):
    """A bearer token for one end user's page."""

    token: str = Field(repr=False)
    expires_at: datetime


class Event(Model):
    """One server-sent event of a job. Only a stored one has an id."""

    id: str | None = None
    event: str = Field(examples=["tool_call.completed"])
    data: dict[str, Any]


class Page(Model, Generic[Item]):
    # For each `Page[...]`, Pydantic would search the source of every caller for this class's docstrings.
    model_config = ConfigDict(use_attribute_docstrings=False)

    data: list[Item]
    next: str | None = Field(default=None, description="Send this as `after` for the next page.")
