"""Requests to the providers that have APIs of their own."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from anyio.to_thread import current_default_thread_limiter
from pydantic_ai import direct, exceptions
from pydantic_ai import messages as ai
from pydantic_ai.models import StreamedResponse

from toolq.core import jsontext
from toolq.core.message import Message
from toolq.core.model_failure import FailureKind
from toolq.core.usage import Usage
from toolq.orchestrator.providers.adapter import history
from toolq.orchestrator.providers.adapter.models import MOST_CONNECTIONS, connect
from toolq.orchestrator.providers.adapter.request import (
    for_bedrock,
    parameters_for,
    settings_for,
    with_choice_as_instruction,
)
from toolq.orchestrator.providers.adapter.transport import LimitedClient
from toolq.orchestrator.providers.endpoint import Endpoint
from toolq.orchestrator.providers.failures import failure_from, unusable
from toolq.orchestrator.providers.openai import chat
from toolq.orchestrator.providers.openai.portable_messages import own_raw
from toolq.orchestrator.providers.openai.reading import LARGE_BYTES
from toolq.orchestrator.providers.openai.replies import LiveText, raw_of
from toolq.orchestrator.providers.openai.wire import as_dicts, as_text
from toolq.orchestrator.providers.reply_size import ReplySize
from toolq.orchestrator.providers.structured import parse_answer, schema_wanted_by
from toolq.orchestrator.providers.types import Bill, ModelFailure, ModelRequest, Reply
from toolq.orchestrator.retry_after import MAX_RETRY_AFTER
from toolq.settings import Settings

_MODELS_KEPT = 100
_MOST_PAUSES = 5
# Pydantic AI keeps each provider's codes and wordings. Any other error is judged by its status and body.
_KINDS = {
    exceptions.ModelContextWindowExceededError: FailureKind.TOO_LONG,
    exceptions.ModelQuotaExceededError: FailureKind.NO_QUOTA,
    exceptions.ModelRateLimitError: FailureKind.RATE_LIMITED,
    exceptions.ModelUnavailableError: FailureKind.UNAVAILABLE,
    exceptions.ModelServerError: FailureKind.UNAVAILABLE,
    exceptions.ModelNotFoundError: FailureKind.NO_ACCESS,
    exceptions.ContentFilterError: FailureKind.FLAGGED,
    exceptions.UserError: FailureKind.INVALID,
}


class AdaptedProvider:
    def __init__(self, settings: Settings, endpoint: Endpoint) -> None:
        self.api, self._endpoint = endpoint.api, endpoint
        new_size = partial(ReplySize, settings.max_reply_bytes, settings.max_reply_values)
        self._http = LimitedClient(endpoint.seconds, new_size)
        self._connection = connect(endpoint, self._http)
        self._model_named = lru_cache(_MODELS_KEPT)(self._connection.model_named)

    def encode(self, message: Message, model: str) -> bytes:
        return history.encode(message.body, own_raw(self._endpoint.state_of(message), self.api, model), model)

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        responses: list[ai.ModelResponse] = []
        try:
            async with asyncio.timeout(self._endpoint.seconds):
                try:
                    await self._converse(request, on_text, responses)
                except exceptions.ModelFeatureUnsupportedError:
                    if request.tool_choice in (None, "auto", "none"):
                        raise
                    await self._converse(with_choice_as_instruction(request), on_text, responses)
            reply = self._reply(request, responses)
        except Exception as fault:
            failure = self._endpoint.failure(_typed(fault))
            failure.bill = (
                _bill(responses) if any(r.parts or r.usage.input_tokens for r in responses) else None
            )
            raise failure from None
        return self._endpoint.signed(replace(reply, bill=_bill(responses)))

    async def check(self, models: Sequence[str]) -> dict[str, int | None]:
        if (url := self._connection.list_url) is None:
            return {model: None for model in models if await self._answers(model)}
        try:
            async with asyncio.timeout(self._endpoint.seconds):
                response = await self._http.get(url, headers=self._connection.list_headers)
            if not response.is_success:
                raise failure_from(response.text, response.status_code)
            body = response.json()
            listed = as_dicts(body.get("data") or body.get("models"))
        except Exception as fault:
            raise self._endpoint.failure(fault) from None
        return {as_text(each.get("id") or each.get("name")): None for each in listed}

    async def close(self) -> None:
        await self._http.aclose()

    async def _answers(self, model: str) -> bool:
        greeting = self.encode(Message.prompt("Hi."), model)
        try:
            await self.ask(ModelRequest(model, [greeting], params={"max_tokens": 16}), lambda _: None)
        except ModelFailure as failure:
            if failure.kind != FailureKind.INVALID:
                raise
            return False
        return True

    async def _converse(
        self, request: ModelRequest, on_text: Callable[[str], None], responses: list[ai.ModelResponse]
    ) -> None:
        """Adds each response as it comes, so that one which then fails is still paid for."""
        if self.api == "bedrock":
            request = for_bedrock(request)
            current_default_thread_limiter().total_tokens = MOST_CONNECTIONS  # boto3 takes a thread for each
        model = self._model_named(request.model)
        settings = settings_for(request, self.api, self._connection.settings)
        parameters = parameters_for(request, model)

        def prepared() -> list[ai.ModelMessage]:
            return model.prepare_messages(
                history.decode(request.history, model, request.with_state), parameters
            )

        is_large = sum(map(len, request.history)) > LARGE_BYTES
        messages = await asyncio.to_thread(prepared) if is_large else prepared()
        options: dict[str, Any] = {"model_settings": settings, "model_request_parameters": parameters}
        for _ in range(_MOST_PAUSES):
            if request.stream:
                async with direct.model_request_stream(
                    model, messages, instrument=False, **options
                ) as stream:
                    try:
                        await _pass_on_text(stream, LiveText(on_text))
                    finally:
                        responses.append(stream.get())
            else:
                responses.append(await direct.model_request(model, messages, instrument=False, **options))
            if responses[-1].state != "suspended":  # Claude pauses a long turn, and asks to go on
                return
            messages.append(responses[-1])

    def _reply(self, request: ModelRequest, responses: list[ai.ModelResponse]) -> Reply:
        """It is read as a Chat Completions reply, so that the same faults are mended in the same way."""
        last, parts = responses[-1], [part for response in responses for part in response.parts]
        stated = as_text((last.provider_details or {}).get("finish_reason"))
        if not (last.finish_reason or stated):
            raise unusable("ended its reply before it was complete.")
        known = {"tool_call": "tool_calls", "error": f"error, {stated}", None: stated}
        text = "".join(part.content for part in parts if isinstance(part, ai.TextPart))
        if schema_wanted_by(request) is not None and not request.stream and request.output_schema is None:
            with suppress(ValueError):  # these APIs have no JSON mode, and a model may fence its answer
                text = jsontext.for_model(parse_answer(text))
        calls = [
            {"id": part.tool_call_id, "name": part.tool_name, "arguments": part.args}
            for part in parts
            if isinstance(part, ai.ToolCallPart)
        ]
        message = {"content": text, "tool_calls": calls}
        choice = {"message": message, "finish_reason": known.get(last.finish_reason, last.finish_reason)}
        reply = chat.read_reply({"choices": [choice]}, request)
        is_whole = (reply.text.strip() or reply.calls) and not (reply.refusal or reply.truncated)
        return replace(reply, raw=raw_of(self.api, request.model, parts=is_whole and history.state_in(parts)))


async def _pass_on_text(stream: StreamedResponse, text: LiveText) -> None:
    async for event in stream:
        match event:
            case (
                ai.PartStartEvent(part=ai.TextPart(content=piece))
                | ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=piece))
            ):
                text.add(piece)


def _bill(responses: list[ai.ModelResponse]) -> Bill:
    tokens = Usage()
    for used in (response.usage for response in responses):
        tokens += Usage(
            input_tokens=used.input_tokens,
            output_tokens=used.output_tokens,
            cached_tokens=used.cache_read_tokens,
            cache_write_tokens=used.cache_write_tokens,
            reasoning_tokens=used.output_reasoning_tokens,
        )
    return Bill(tokens, as_text((responses[-1].provider_details or {}).get("service_tier")) or None)


def _typed(fault: Exception) -> Exception:
    """Leaves a timeout or a lost connection as it is, for the endpoint to describe."""
    cause: BaseException | None = fault
    while cause:  # an SDK wraps the failure of a reply that is too large in errors of its own
        if isinstance(cause, ModelFailure):
            return cause
        cause = cause.__cause__
    if isinstance(fault, TimeoutError | exceptions.ModelConnectionError):
        return fault
    kind = next((kind for error, kind in _KINDS.items() if isinstance(fault, error)), None)
    if isinstance(fault, exceptions.ModelHTTPError):
        failure = failure_from(fault.body, fault.status_code)
        # A 429 for a request that can never fit must not count as a rate limit.
        kind = failure.kind if failure.kind == FailureKind.TOO_LARGE else kind or failure.kind
        wait = min(fault.retry_after, MAX_RETRY_AFTER) if fault.retry_after else failure.retry_after
        return ModelFailure(failure.message, kind, status=failure.status, retry_after=wait)
    if kind is None:
        kind = FailureKind.BAD_REPLY if isinstance(fault, exceptions.AgentRunError) else FailureKind.INTERNAL
    return ModelFailure(f"The request to the model failed: {type(fault).__name__}: {fault}", kind)
