"""A Responses request, and the job that it stands for."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    model_validator,
)

from toolq.orchestrator.admission.bodies import (
    Body,
    Count,
    ForcedChoice,
    ForcedFunction,
    Label,
    text_as_messages,
)
from toolq.orchestrator.admission.client_messages import ToolName
from toolq.orchestrator.admission.draft import ClientAdditions, JobDraft
from toolq.orchestrator.admission.limits import Items, at_most
from toolq.orchestrator.api.protocols.openai.request import CompatRequest, invalid
from toolq.orchestrator.api.protocols.responses.input_items import InputItem, only
from toolq.orchestrator.api.protocols.responses.tool_forms import as_functions
from toolq.store.openai.responses import ResponseRequest

_FOR_THE_PROVIDER = (
    *("temperature", "top_p", "presence_penalty", "frequency_penalty", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
_NOT_REPEATED = {"input", "include", "stream_options", "toolq_tools", "client_metadata"}
_UNSET: dict[str, Any] = {
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "service_tier": "auto",
}
"""What a response says where its request said nothing, since OpenAI's schema allows no null there."""


class _Strict(Body):
    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


class FunctionTool(_Strict):
    type: Annotated[str, only("function")] = "function"
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    defer_loading: bool | None = Field(None, exclude=True)
    """The model is offered every tool from the start."""


class NamedFunction(_Strict):
    type: Annotated[str, only("function")] = "function"
    name: ToolName


class ResponseToolChoice(_Strict):
    type: Annotated[str, only("auto", "none", "required", "function", "allowed_tools")]
    name: ToolName | None = None
    mode: Literal["auto", "required"] | None = None
    tools: Annotated[Items[NamedFunction], at_most("max_tools")] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.type == "function") != (self.name is not None):
            raise ValueError("the type `function` needs `name`, and no other takes it")
        if (self.type == "allowed_tools") != (self.tools is not None):
            raise ValueError("the type `allowed_tools` needs `tools`, and no other takes them")
        return self

    def for_job(self) -> str | ForcedChoice:
        if self.name:
            return ForcedChoice(function=ForcedFunction(name=self.name))
        return self.type if self.tools is None else self.mode or "auto"

    def as_sent(self) -> Any:
        return self.model_dump(exclude_none=True) if self.name or self.tools is not None else self.type


class TextFormat(_Strict):
    type: Annotated[str, only("text", "json_object", "json_schema")] = "text"
    name: Label | None = None
    description: str | None = None
    definition: dict[str, Any] | None = Field(None, alias="schema")
    strict: bool | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if (self.type == "json_schema") != (self.definition is not None):
            raise ValueError("the type `json_schema` needs `schema`, and no other takes it")
        return self


class TextOptions(_Strict):
    format: TextFormat = TextFormat.model_validate({})
    verbosity: Label | None = None


class Reasoning(_Strict):
    effort: Label | None = None
    context: Label | None = None
    mode: Label | None = None
    summary: Annotated[str, only("auto")] | None = None
    """That gives none, since the model's reasoning stays with the job."""


class ConversationId(_Strict):
    id: Label


class ResponseStreamOptions(_Strict):
    include_obfuscation: Literal[False] = False


def _short_for(field: str, longer: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda given: {field: given} if isinstance(given, str) else given, json_schema_input_type=str | longer
    )


class CreateResponseRequest(CompatRequest):
    """As at OpenAI. A field that is not here is refused."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"input": "What is 17% of 2,340?"}]})

    input: Annotated[
        Items[InputItem],
        Field(min_length=1),
        at_most("max_input_messages"),
        BeforeValidator(text_as_messages, json_schema_input_type=str | list[InputItem]),
    ]
    instructions: str | None = None
    """For this response only. They follow an agent's own."""
    previous_response_id: Label | None = None
    """Go on from this response. Several requests may, and none sees another."""
    conversation: Annotated[ConversationId, _short_for("id", ConversationId)] | None = None
    """Any id. It is the job's `conversation_id`, and is made on its first use."""
    background: bool = False
    """Answer at once. The job outlives a disconnect, and its stream can be resumed."""
    tools: Annotated[Items[FunctionTool], at_most("max_tools")] = Field([])
    """Functions that the client executes. One hides a worker's tool of the same name."""
    tool_choice: Annotated[ResponseToolChoice, _short_for("type", ResponseToolChoice)] | None = None
    max_tool_calls: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """The job's."""
    max_output_tokens: Count | None = None
    """For each step."""
    text: TextOptions = TextOptions()
    reasoning: Reasoning = Reasoning()
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    service_tier: Label | None = None
    prompt_cache_key: Label | None = None
    prompt_cache_retention: Label | None = None
    prompt_cache_options: dict[str, Any] | None = None
    include: Items[Annotated[str, only("reasoning.encrypted_content")]] = Field([])
    """That adds nothing, since the output has no reasoning items: they stay with the job."""
    truncation: Literal["auto", "disabled"] = "disabled"
    """With either, a history that is too long is summarized."""
    top_logprobs: Literal[0] = 0
    stream_options: ResponseStreamOptions | None = None
    client_metadata: dict[str, Any] | None = None
    """Codex's own notes, which change nothing."""
    _tool_forms: dict[str, dict[str, Any]] = PrivateAttr({})

    @model_validator(mode="wrap")
    @classmethod
    def _tools_as_functions(cls, body: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(body, dict):
            return validate(body)
        plain, forms = as_functions(body)
        request = validate(plain)
        request._tool_forms = forms
        return request

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        for name in self.model_extra or ():
            raise invalid(f"{name[:100]}: toolq does not support this field. Leave it out.")
        if self.previous_response_id and self.conversation:
            raise invalid("previous_response_id: give either this or `conversation`.")
        if self.background and not self.store:
            raise invalid("store: a response in the `background` must be stored, or nobody could read it.")
        return self

    def job(self, worker_tools: list[str] | None, first_step: int = 0) -> JobDraft:
        choice, wanted = self.tool_choice, self.text.format
        params = {name: getattr(self, name) for name in _FOR_THE_PROVIDER} | {
            "max_completion_tokens": self.max_output_tokens,
            "reasoning_effort": self.reasoning.effort,
            "reasoning": self.reasoning.model_dump(include={"context", "mode"}, exclude_none=True) or None,
            "verbosity": self.text.verbosity,
            "response_format": {"type": "json_object"} if wanted.type == "json_object" else None,
        }
        described = {"description": wanted.description} if wanted.description else {}
        additions = ClientAdditions(
            instructions=self.instructions,
            model_params={name: value for name, value in params.items() if value is not None},
            functions=[tool.model_dump(exclude={"type"}, exclude_none=True) for tool in self.tools],
            allowed_tools=[t.name for t in choice.tools] if choice and choice.tools is not None else None,
            first_step=first_step,
        )
        draft = self.draft_with(
            worker_tools,
            additions,
            choice.for_job() if choice else None,
            output_schema=None if wanted.definition is None else described | wanted.definition,
            # Deltas are not stored, so they cannot be in a stream that must be the same each time.
            stream=self.stream and not self.background and wanted.type == "text",
            max_tool_calls=self.max_tool_calls,
        )
        conversation_id = self.conversation.id if self.conversation else None
        return replace(
            draft, conversation_id=conversation_id, if_busy="enqueue" if self.background else "reject"
        )

    def to_stored(self, default_model: str) -> ResponseRequest:
        fields = self.model_dump(exclude=_NOT_REPEATED) | {
            "model": self.model or default_model,
            "text": self.text.model_dump(by_alias=True, exclude_none=True),
            "tool_choice": self.tool_choice.as_sent() if self.tool_choice else None,
        }
        fields |= {name: value for name, value in _UNSET.items() if fields[name] is None}
        fields |= {"tool_forms": self._tool_forms} if self._tool_forms else {}
        return ResponseRequest(fields, [item.listed() for item in self.input] if self.store else None)
