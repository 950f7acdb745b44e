"""A Chat Completions request, and the job that it stands for."""

from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from toolq.core.spec import ClientLoop
from toolq.orchestrator.admission.bodies import ForcedChoice, ForcedFunction, Function
from toolq.orchestrator.admission.client_messages import Message
from toolq.orchestrator.admission.draft import ClientAdditions, JobDraft
from toolq.orchestrator.admission.limits import Items, at_most
from toolq.orchestrator.api.protocols.chat.client_history import ChatMessage, modernized
from toolq.orchestrator.api.protocols.openai.request import CompatRequest, invalid


class ChatFunction(Function):
    model_config = ConfigDict(extra="ignore")


class ChatTool(BaseModel):
    type: Literal["function"] = "function"
    function: ChatFunction


class AllowedTools(BaseModel):
    mode: Literal["auto", "required"]
    tools: Annotated[Items[ForcedChoice], at_most("max_tools")]


class NarrowedChoice(BaseModel):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class NamedSchema(BaseModel):
    description: str | None = None
    definition: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> "ResponseFormat":
        if self.type == "json_schema" and self.json_schema is None:
            raise ValueError("the type `json_schema` needs the field `json_schema`")
        return self


class StreamOptions(BaseModel):
    include_usage: bool | None = None


def _kind(choice: Any) -> str:
    if isinstance(choice, str):
        return "<text>"
    return (
        "allowed_tools" if isinstance(choice, dict) and choice.get("type") == "allowed_tools" else "<object>"
    )


Mode = Annotated[Literal["auto", "none", "required"], Tag("<text>")]
ChatToolChoice = Annotated[
    Mode | Annotated[ForcedChoice, Tag("<object>")] | Annotated[NarrowedChoice, Tag("allowed_tools")],
    Discriminator(_kind),
]
FunctionChoice = Annotated[
    Mode | Annotated[ForcedFunction, Tag("<object>")],
    Discriminator(lambda choice: "<text>" if isinstance(choice, str) else "<object>"),
]


class ChatCompletionRequest(CompatRequest):
    """As at OpenAI. Any other field, such as `temperature`, is passed to the model's provider."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"messages": [{"role": "user", "content": "What is 17% of 2,340?"}]}]
        },
    )

    messages: Annotated[Items[ChatMessage], Field(min_length=1), at_most("max_input_messages")]
    tools: Annotated[Items[ChatTool], at_most("max_tools")] = Field([])
    """Functions that the client executes. One hides a worker's tool of the same name."""
    tool_choice: ChatToolChoice | None = None
    functions: Annotated[Items[ChatFunction], at_most("max_tools")] = Field([])
    """The legacy form of `tools`. No worker's tool is offered beside them."""
    function_call: FunctionChoice | None = None
    response_format: ResponseFormat | None = None
    stream_options: StreamOptions | None = None
    n: int = 1
    """Only 1."""
    logprobs: bool = False
    """Only false."""
    modalities: Items[Literal["text"]] = Field(["text"])

    @field_validator("n")
    @classmethod
    def _one_choice(cls, n: int) -> int:
        if n != 1:
            raise ValueError("must be 1, since a job has one answer. Send a request for each choice")
        return n

    @field_validator("logprobs")
    @classmethod
    def _no_logprobs(cls, wanted: bool) -> bool:
        if wanted:
            raise ValueError("toolq does not keep them. Leave this out")
        return wanted

    @cached_property
    def history(self) -> list[Message]:
        try:
            return modernized(self.messages)
        except ValueError as problem:
            raise invalid(f"messages: {problem}.") from None

    @property
    def instructions(self) -> str | None:
        """An opening system message is kept out of the history, so that a later request can change it."""
        first = self.history[0]
        is_opening = len(self.history) > 1 and first.role == "system" and not first.name
        return first.content if is_opening and isinstance(first.content, str) else None

    @property
    def legacy(self) -> bool:
        return not self.tools and bool(
            self.functions or self.function_call or any(message.legacy for message in self.messages)
        )

    @property
    def streams_text(self) -> bool:
        """JSON is held back until it is whole: a repair, or a word before a call, would spoil it."""
        return self.stream and (self.response_format is None or self.response_format.type == "text")

    def job(self, worker_tools: list[str] | None, first_step: int = 0) -> JobDraft:
        self._check()
        narrowed = self.tool_choice.allowed_tools if isinstance(self.tool_choice, NarrowedChoice) else None
        additions = ClientAdditions(
            instructions=self.instructions,
            model_params=self._model_params(),
            functions=[
                function.definition() for function in self.functions or [t.function for t in self.tools]
            ],
            allowed_tools=[tool.function.name for tool in narrowed.tools] if narrowed else None,
            protocol=ClientLoop.FUNCTIONS if self.legacy else ClientLoop.TOOLS,
            first_step=first_step,
            # The client keeps the history, so it has to hear when that is too long.
            defaults={"compact": False},
        )
        return self.draft_with(
            [] if self.legacy else worker_tools,
            additions,
            self._choice(),
            output_schema=self._output_schema(),
            stream=self.streams_text,
        )

    def _check(self) -> None:
        if self.tools and self.functions:
            raise invalid("functions: give either `tools` or `functions`.")
        if self.legacy and self.toolq_tools:
            raise invalid("toolq_tools: workers' tools need the ids of `tools`, which `functions` lack.")
        for name in self.model_extra or ():
            if name.startswith("toolq_"):
                raise invalid(f"{name[:100]}: there is no such field. toolq adds only `toolq_tools`.")

    def _choice(self) -> Literal["auto", "none", "required"] | ForcedChoice | None:
        choice = self.tool_choice or self.function_call
        if isinstance(choice, NarrowedChoice):
            return choice.allowed_tools.mode
        return ForcedChoice(function=choice) if isinstance(choice, ForcedFunction) else choice

    def _model_params(self) -> dict[str, Any]:
        params = dict(self.model_extra or {})
        if self.safety_identifier:
            params["safety_identifier"] = self.safety_identifier
        if self.response_format and self.response_format.type == "json_object":
            params["response_format"] = {"type": "json_object"}
        return params

    def _output_schema(self) -> dict[str, Any] | None:
        wanted = self.response_format
        if wanted is None or wanted.type != "json_schema" or wanted.json_schema is None:
            return None
        described = {"description": wanted.json_schema.description} if wanted.json_schema.description else {}
        return described | wanted.json_schema.definition
