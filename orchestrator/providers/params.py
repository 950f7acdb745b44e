"""A job's `model_params`, and the format of its answer."""

from typing import Any

from toolq.orchestrator.providers.openai.strict import fits_strict_mode
from toolq.orchestrator.providers.types import ModelRequest

RESERVED_PARAMS = frozenset(
    {"model", "messages", "input", "instructions", "stream", "stream_options", "n"}
    | {"tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    | {"store", "previous_response_id", "conversation", "background"}
)
"""The keys that `model_params` cannot set. The loop sends them, or relies on their absence."""


def chat_fields(request: ModelRequest) -> dict[str, Any]:
    """The model, the params and the answer's format, in the Chat Completions spelling."""
    fields: dict[str, Any] = {"model": request.model}
    for key, value in request.params.items():
        if key not in RESERVED_PARAMS and value is not None:
            fields[key] = value
    if (schema := request.output_schema) is not None:
        definition = {"name": "output", "schema": schema, "strict": fits_strict_mode(schema)}
        fields["response_format"] = {"type": "json_schema", "json_schema": definition}
    if request.tools and request.parallel_tool_calls is not None:
        fields["parallel_tool_calls"] = request.parallel_tool_calls
    if request.tools and request.tool_choice is not None:
        fields["tool_choice"] = request.tool_choice
    if request.stream:
        fields["stream"] = True
    return fields
