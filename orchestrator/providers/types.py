"""What the loop and a model API say to each other, whichever API it is."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from toolq.core.codes import Code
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
    """The last answer broke `output_schema`, and this request asks for it again."""
    params: dict[str, Any] = field(default_factory=dict)
    """The job's `model_params`."""
    stream: bool = False
    used_call_ids: Container[str] = frozenset()
    """The ids of the calls in the history, which a new call may not have."""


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
class Reply:
    message: dict[str, Any]
    """The assistant's message in the Chat Completions form, valid to send to any provider."""
    raw: dict[str, Any] | None = None
    """What only the model that made it may be sent again, such as reasoning."""
    text: str = ""
    refusal: str | None = None
    calls: Sequence[RequestedCall] = ()
    truncated: bool = False
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    """The entry that answered, which the router adds with the cost."""


class ModelFailure(Exception):
    """A model call that gave no reply. `code` is `model_error`, `context_length` or `cost_budget`."""

    of_provider = False
    falls_back = False
    """Whether the job's next model is to be asked. The router sets both."""

    def __init__(
        self,
        message: str,
        code: Code = Code.MODEL_ERROR,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.code, self.retryable, self.retry_after = message, code, retryable, retry_after


class Provider(Protocol):
    def encode(self, message: dict[str, Any], raw: dict[str, Any] | None, model: str) -> bytes:
        """One stored message as the JSON of one or more request items, joined by commas.

        The loop keeps these, so that a long history is not encoded again at each step.
        """

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        """One model call, with no retry. Raises `ModelFailure`. `on_text` gets streamed text."""

    async def check(self) -> list[str]:
        """The names of the server's models, to show that it answers. Raises `ModelFailure`."""

    async def close(self) -> None: ...
