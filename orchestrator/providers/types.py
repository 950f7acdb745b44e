"""What the loop and a model API say to each other, whichever API it is."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from toolq.core.message import Message
from toolq.core.model_failure import FailureKind
from toolq.core.usage import Usage


@dataclass(frozen=True, slots=True)
class ModelRequest:
    model: str
    history: Sequence[bytes]
    """The messages, each as `Provider.encode` gave it."""
    instructions: str | None = None
    tools: Sequence[dict[str, Any]] = ()
    """Function definitions: `name`, and optionally `description`, `parameters` and `strict`."""
    tool_choice: str | dict[str, Any] | None = None
    """In the Chat Completions form."""
    parallel_tool_calls: bool | None = None
    output_schema: dict[str, Any] | None = None
    repairing: bool = False
    """The last answer was not the JSON that is wanted, and this request asks for it again."""
    params: dict[str, Any] = field(default_factory=dict)
    """The job's `model_params`."""
    stream: bool = False
    read_pause: Callable[[], float] | None = None
    """How long to let a stream's tokens gather between two reads."""
    used_call_ids: Container[str] = frozenset()
    """The ids of the calls in the history, which a new call may not have."""
    with_state: bool = True
    """Whether the model gets its own earlier reasoning back."""
    history_tokens: int = 0
    """An estimate, for a provider that gives no count."""


@dataclass(frozen=True, slots=True)
class RequestedCall:
    id: str
    """The id that `Reply.message` gives this call: not empty, and not used before."""
    name: str
    """As the model wrote it, valid or not."""
    arguments: dict[str, Any] | None
    """None where they could not be read. `raw_arguments` and `problem` then say what came, and why."""
    raw_arguments: str | None = None
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Bill:
    """What a provider says that a reply used."""

    tokens: Usage = field(default_factory=Usage)
    service_tier: str | None = None
    dollars: float | None = None
    """The cost, where the server reports its own."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: dict[str, Any]
    """The assistant's message in the Chat Completions form, valid to send to any provider."""
    raw: dict[str, Any] | None = None
    """What only the model that made it may be sent again, such as reasoning."""
    text: str = ""
    refusal: str | None = None
    calls: Sequence[RequestedCall] = ()
    truncated: bool = False
    bill: Bill = field(default_factory=Bill)
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    """The entry that answered. The router adds it, and the `usage` that the bill comes to."""


class ModelFailure(Exception):
    """A request that gave no usable reply."""

    def __init__(
        self,
        message: str,
        kind: FailureKind = FailureKind.INVALID,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.kind, self.status, self.retry_after = message, kind, status, retry_after
        self.code = code or kind.code
        self.bill: Bill | None = None
        """It has one if a reply arrived, since the provider charges for an unusable one too."""

        # The router sets these, since it knows the job's other models.
        self.retryable = kind.is_temporary
        self.falls_back = False
        self.usage: Usage | None = None
        self.model: str | None = None


class Provider(Protocol):
    api: str

    def encode(self, message: Message, model: str) -> bytes:
        """One stored message as the JSON of one or more request items, joined by commas.

        The loop keeps these, so that a long history is not encoded again at each step.
        """

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """One model call, with no retry. Raises `ModelFailure`. `on_text` gets streamed text."""

    async def check(self, models: Sequence[str]) -> dict[str, int | None]:
        """The server's models, each with its context if that is known. Raises `ModelFailure`.

        `models` are those that are wanted, for a server that has to be asked about each.
        """

    async def close(self) -> None: ...
