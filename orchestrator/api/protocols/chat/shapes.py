"""The endpoint's replies, for the OpenAPI document."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from toolq.orchestrator.api.protocols.chat.client_history import ChatToolCall, FunctionCall


class CompletionMessage(BaseModel):
    role: Literal["assistant"]
    content: str | None
    refusal: str | None
    tool_calls: list[ChatToolCall] | None = None
    function_call: FunctionCall | None = None


class CompletionChoice(BaseModel):
    index: int
    message: CompletionMessage
    logprobs: None
    finish_reason: Literal["stop", "length", "tool_calls", "function_call", "content_filter"]


class CompletionUsage(BaseModel):
    """Of all the steps that this request took."""

    prompt_tokens: int
    prompt_tokens_details: dict[Literal["cached_tokens", "cache_write_tokens"], int]
    completion_tokens: int
    completion_tokens_details: dict[Literal["reasoning_tokens"], int]
    total_tokens: int


class ChatCompletion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[CompletionChoice]
    usage: CompletionUsage


class ListedModel(BaseModel):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    provider: str | None = None
    fallback: list[str] = []
    health: Literal["ok", "failing", "unknown"] | None = Field(
        None, description="How the last request to its provider went. An agent has none."
    )
    answered_at: datetime | None = None
    failed_at: datetime | None = None


class ModelList(BaseModel):
    object: Literal["list"]
    data: list[ListedModel]
