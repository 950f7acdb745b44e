"""A request's tools, format and settings, as Pydantic AI takes them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast, get_args

from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings, ThinkingEffort
from pydantic_ai.tools import ToolDefinition

from toolq.orchestrator.providers.openai import output
from toolq.orchestrator.providers.openai.strict import fits_strict_mode
from toolq.orchestrator.providers.structured import schema_wanted_by
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest

_NO_PARAMETERS = {"type": "object", "properties": {}}
_NO_TOOL = {"name": "no_tool", "description": "No tool is available now. Never call this."}
_SAMPLING = ("temperature", "top_p", "top_k")
_NUMBERS = (*_SAMPLING, "seed", "presence_penalty", "frequency_penalty", "max_tokens")
_EFFORTS = ("none", *get_args(ThinkingEffort))
# Any other param is left out, so that a job's params suit its fallbacks too.
_PASSED_ON = (
    *_NUMBERS,
    *("service_tier", "anthropic_thinking", "anthropic_effort", "anthropic_metadata"),
    *("google_thinking_config", "google_safety_settings"),
    *("bedrock_guardrail_config", "bedrock_request_metadata", "bedrock_additional_model_requests_fields"),
)
_RENAMED = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "reasoning_effort": "thinking",
    "stop": "stop_sequences",
}


def for_bedrock(request: ModelRequest) -> ModelRequest:
    """Bedrock refuses earlier calls in a request that offers no tool. toolq runs no call that it forbade."""
    is_without_tools = not request.tools or request.tool_choice == "none"
    if is_without_tools and any(each.startswith(b'{"role":"tool"') for each in request.history):
        return replace(request, tools=[_NO_TOOL], tool_choice=None)
    return request


def with_choice_as_instruction(request: ModelRequest) -> ModelRequest:
    """Some models cannot be forced to call a tool. The loop asks again if the reply has no such call."""
    choice = request.tool_choice
    wanted = f"the tool `{choice['function']['name']}`" if isinstance(choice, dict) else "one of the tools"
    instructions = f"{request.instructions or ''}\n\nYou must call {wanted} now.".strip()
    return replace(request, tool_choice=None, instructions=instructions)


def settings_for(request: ModelRequest, api: str, of_the_api: Mapping[str, Any]) -> ModelSettings:
    settings: dict[str, Any] = {
        _RENAMED.get(name, name): value
        for name, value in request.params.items()
        if value is not None and (name in _PASSED_ON or name in _RENAMED)
    }
    for name in settings.keys() & _NUMBERS:
        if type(settings[name]) not in (int, float):
            raise ModelFailure(f"model_params: {name} must be a number.")
    if settings.get("thinking", "none") not in _EFFORTS:
        raise ModelFailure(f"model_params: reasoning_effort must be one of: {', '.join(_EFFORTS)}.")
    if settings.get("thinking") == "none":
        settings["thinking"] = False
    if isinstance(stop := settings.get("stop_sequences"), str):
        settings["stop_sequences"] = [stop]
    if request.tools and (choice := request.tool_choice):
        settings["tool_choice"] = [choice["function"]["name"]] if isinstance(choice, dict) else choice
    if request.tools and request.tool_choice != "none" and request.parallel_tool_calls is not None:
        settings["parallel_tool_calls"] = request.parallel_tool_calls
    if api == "anthropic" and settings.keys() & _SAMPLING:
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"}  # later versions take none of them
    return cast(ModelSettings, {**settings, "cache": True, **of_the_api})


def parameters_for(request: ModelRequest, model: Model) -> ModelRequestParameters:
    """The provider enforces a schema where it surely can. Elsewhere the model is told the schema."""
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool.get("description") or None,
            parameters_json_schema=tool.get("parameters") or _NO_PARAMETERS,
            strict=bool(tool.get("strict")),
        )
        for tool in request.tools
    ]
    parameters = ModelRequestParameters(function_tools=tools)
    instructions = [request.instructions]
    if (schema := schema_wanted_by(request)) is not None:
        if not tools and model.profile.get("supports_json_schema_output") and fits_strict_mode(schema):
            parameters.output_mode = "native"
            parameters.output_object = OutputObjectDefinition(schema, name="output", strict=True)
        else:
            instructions.append(output.instruction(schema))
    parameters.instruction_parts = [InstructionPart(text) for text in instructions if text]
    return parameters
