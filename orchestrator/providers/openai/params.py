"""The fields of a request that both APIs take from a job's settings."""

from typing import Any

from toolq.orchestrator.providers.openai import output
from toolq.orchestrator.providers.openai.wire import as_dicts
from toolq.orchestrator.providers.types import ModelRequest

RESERVED_PARAMS = frozenset(
    {"model", "messages", "input", "instructions", "stream", "stream_options", "n"}
    | {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    | {"store", "previous_response_id", "conversation", "background"}
)
"""The keys of `model_params` that are not passed on. The loop sends them, or relies on their absence."""


def chat_fields(request: ModelRequest, functions: list[dict[str, Any]]) -> dict[str, Any]:
    """In the Chat Completions spelling. `functions` are the request's tools, as the API spells them."""
    fields: dict[str, Any] = {"model": request.model}
    for key, value in request.params.items():
        if key not in RESERVED_PARAMS and value is not None:
            fields[key] = value
    if request.output_schema is not None:
        fields["response_format"] = output.response_format(request.output_schema)
    built_in = [t for t in as_dicts(request.params.get("tools")) if t.get("type") != "function"]
    if functions or built_in:
        fields["tools"] = [*functions, *built_in]
        if request.parallel_tool_calls is not None:
            fields["parallel_tool_calls"] = request.parallel_tool_calls
        if request.tool_choice is not None:
            fields["tool_choice"] = request.tool_choice
    if request.stream:
        fields["stream"] = True
    return fields
